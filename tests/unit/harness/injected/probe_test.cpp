#include "harness/analysis/series/series_format.hpp"
#include "harness/util/installation.hpp"
#include "model/text.hpp"
#include "model/version.hpp"
#include "tests/support/sandbox.hpp"

namespace membisect {
namespace {

TEST(ProbeLibrary, NeedsOnlyGlibc228) {
  const Output listing = run_captured({{"objdump", "-p", support_file("libmembisect_probe.so")}});
  ASSERT_THAT(listing.out, HasSubstr("GLIBC_2."));
  for (const std::string_view line : split(listing.out, '\n')) {
    const std::string last(split(line, ' ').back());
    if (contains(line, "NEEDED")) {
      EXPECT_THAT(last, testing::AnyOf("libc.so.6", "libdl.so.2"));
    } else if (last.starts_with("GLIBC_")) {
      EXPECT_LE(Version::parse(last.substr(6)).value(), Version::parse("2.28").value()) << last;
    }
  }
}

class Probe : public Sandbox {
 protected:
  Output python(Words arguments, const std::string& preload = support_file("libmembisect_probe.so")) {
    write_file(outside / "series", header_line(folder));
    variables["MEMBISECT_SERIES"] = outside / "series";
    variables["MEMBISECT_AGENT"] = support_file("agent");
    arguments.insert(arguments.begin(), TEST_PYTHON);
    return run_captured({arguments, variables, folder, std::nullopt, preload});
  }

  Series series() { return parse_series(read_file(outside / "series")); }
};

TEST_F(Probe, FindsLoopsHoweverPythonIsStarted) {
  const std::string program = "for i in range(7):\n    pass\n";
  write("job.py", program);
  write("sitecustomize.py", "");
  write("ast.py", "raise SystemExit('the agent imported a file of the user')");
  for (const Words& arguments : {Words{"job.py"},
                                 {"-I", "job.py"},
                                 {"-E", "-S", "job.py"},
                                 {"-m", "job"},
                                 {"-c", program},
                                 {"-c", "import job"}}) {
    EXPECT_EQ(python(arguments).errors, "");
    EXPECT_EQ(series().processes.at(0).loops.at(0).iterations, 7) << join(arguments);
  }
}

TEST_F(Probe, LeavesTheProgramsBehaviourAsItWas) {
  write("job.py", R"("""Doc."""
from __future__ import annotations
import sys
class Table:
    for name in "ab":
        pass
def fail(*, n):
    while n:
        n -= 1
    else:
        raise ValueError(n)
squares = [pow(i, 2) for i in range(4) if i]
print(__doc__, __name__, __file__, sys.argv, sys.path, squares, sys._getframe().f_back, sorted(vars(Table)))
fail(n=2)
)");
  write("unparsable.py", "for\n");
  for (const Words& arguments :
       {Words{"job.py", "a b"}, {"unparsable.py"}, {"absent.py"}, {"-c", "raise SystemExit(7)"}}) {
    const Output bare = python(arguments, "");
    const Output probed = python(arguments);
    EXPECT_EQ(probed.out, bare.out);
    EXPECT_EQ(probed.errors, bare.errors);
    EXPECT_EQ(probed.status.code, bare.status.code);
  }
}

TEST_F(Probe, SetsImportsApartAndSeesPeaksBetweenSamples) {
  write("site-packages/heavy.py", "table = bytearray(30_000_000)\n");
  python({"-c",
          "import sys\nsys.path.append(sys.argv[1])\nimport heavy\nfor i in range(3):\n    "
          "len(bytearray(20_000_000))",
          folder / "site-packages"});
  const Series recorded = series();
  const auto& samples = recorded.processes.at(0).samples;
  const Sample& highest = *std::ranges::max_element(samples, {}, &Sample::heap_peak);
  EXPECT_NEAR(samples.back().import_heap, 33e6, 3e6) << "with the agent's own few megabytes";
  EXPECT_NEAR(highest.heap_peak, 25e6, 5e6);
}

TEST_F(Probe, AKilledForkedChildKeepsASeriesOfItsOwn) {
  python({"-c",
          "import os\nif os.fork() == 0:\n    for i in range(9):\n        pass\n    os.kill(os.getpid(), "
          "9)\nos.wait()"});
  const Series recorded = series();
  const ProcessSeries& child = recorded.processes.back();
  EXPECT_NE(child.forked_from, 0);
  EXPECT_EQ(child.loops.at(0).iterations, 8);
}

}  // namespace
}  // namespace membisect
