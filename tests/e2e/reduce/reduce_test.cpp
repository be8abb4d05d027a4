#include <netinet/in.h>
#include <sys/socket.h>

#include "bisect/reduce/candidate_cache.hpp"
#include "tests/e2e/reduce/reducing.hpp"

namespace membisect {
namespace {

class Reduce : public Sandbox {
 protected:
  Reduce() { reduces = true; }

  [[nodiscard]] Json reduce_job(int exit_code = 0, Words options = {}) const {
    options.insert(options.begin(),
                   {"reduce", "--good", "second==1.0", "--bad", "second==2.0", "--no-diagnose"});
    options.insert(options.end(), {"--", "python", "job.py"});
    return answer(options, exit_code);
  }
};

TEST_F(Reduce, TheHeadlineCommandEndsWithABundleThatStandsAlone) {
  write("data/sizes.txt", "3\n4\n");
  write("tools/__init__.py", "from .engine import Engine\n");
  write("tools/engine.py", R"(import calm
import second
class Engine:
    def __init__(self, sizes):
        self.total = sum(sizes)
    def turn(self):
        calm.step()
        if self.total > 1:
            second.step()
    def unused(self):
        raise NotImplementedError
)");
  write("job.py", R"(import sys
from tools import Engine
def main():
    with open(sys.argv[1]) as file:
        engine = Engine([int(line) for line in file])
    for _ in range(100):
        engine.turn()
main()
)");
  variables["HF_TOKEN"] = "correct-horse";
  const Output output = membisect({"--good", "second==1.0,calm==1.0", "--bad", "second==2.0,calm==1.0", "--",
                                   "python", "job.py", folder / "data/sizes.txt", "--hub", "correct-horse"});
  const fs::path zip = folder / ".membisect/bundles/1.zip";
  EXPECT_THAT(output.out,
              HasSubstr("Attach    " + zip.string() + "\nCommit    to find it: membisect --commits --good "))
      << output.errors;

  const Json result = answer({"report", "1"}, 0);
  EXPECT_THAT(program_of(result),
              testing::MatchesRegex(
                  "import second\nfor _ in range.[0-9]+.:\n    measure_step..\n    second.step..\n"));
  EXPECT_EQ(exit_code_of_repro(result, outside, "version('second') == '2.0'"), 1);
  EXPECT_EQ(exit_code_of_repro(result, outside, "version('second') == '1.0'"), 0);
  EXPECT_EQ(run_captured({{TEST_PYTHON, outside / "empty/repro.py"}}).status.code, 125);
  EXPECT_THAT(file_of(result, "requirements-bad.txt"),
              testing::AllOf(HasSubstr("second==2.0"), Not(HasSubstr("calm"))));
  EXPECT_THAT(file_of(result, "ISSUE.md"), HasSubstr(file_of(result, "repro.py")));

  ASSERT_TRUE(run_captured({{TEST_PYTHON, "-m", "zipfile", "-e", zip, outside}}).status.succeeded());
  Words names;
  for (const auto& entry : fs::directory_iterator(outside / "membisect-bundle")) {
    const std::string text = read_file(entry.path());
    EXPECT_EQ(text, file_of(result, names.emplace_back(entry.path().filename())));
    EXPECT_THAT(text, testing::AllOf(Not(HasSubstr(outside.string())), Not(HasSubstr("correct-horse"))))
        << names.back();
  }
  EXPECT_THAT(names, testing::IsSupersetOf({"ISSUE.md", "repro.py", "report.html", "result.json",
                                            "Containerfile", "requirements-good.txt"}));
}

TEST_F(Reduce, DoesNotDriftIntoALeakOfItsOwnMaking) {
  // Without `clear`, the program would leak on the bad side even without `second`.
  write("job.py", R"(import second
gradients = []
for _ in range(100):
    second.step()
    gradients.append(bytearray(60_000))
    gradients.clear()
)");
  EXPECT_THAT(program_of(reduce_job()),
              testing::AllOf(HasSubstr("second.step()"), Not(HasSubstr("gradients"))));
}

TEST_F(Reduce, WithNoGoodSideKeepsTheSiteAndTheHolder) {
  write("job.py", R"(import collections
history = collections.deque()
pending = []
for step in range(100):
    history.append(bytearray(50_000))
    pending.append(bytes(50_000))
    pending.clear()
)");
  const Json result = answer({"reduce", "--bad", "calm==1.0", "--", "python", "job.py"}, 0);
  EXPECT_THAT(program_of(result),
              testing::AllOf(HasSubstr("deque()"), HasSubstr("bytearray("), Not(HasSubstr("pending"))));
  EXPECT_EQ(result["verified_good"], nullptr);
}

TEST_F(Reduce, CandidatesChangeNoFileAndReachNoServer) {
  const Descriptor server(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  ASSERT_EQ(bind(server.number(), generic, size) + listen(server.number(), 64) +
                getsockname(server.number(), generic, &size),
            0);
  const fs::path precious = outside / "precious";
  write_file(precious, "as it was");
  // Only a candidate has that name.
  write("job.py", fmt::format(R"(import contextlib, socket, sys, second
if sys.argv[0].endswith("repro.py"):
    with contextlib.suppress(OSError):
        open("{}", "w").write("spoilt")
    with contextlib.suppress(OSError):
        socket.create_connection(("127.0.0.1", {}), 1)
for _ in range(100):
    second.step()
)",
                              precious.string(), ntohs(address.sin_port)));
  EXPECT_EQ(reduce_job()["lines_after"], 3);
  EXPECT_EQ(read_file_if_exists(precious), "as it was");
  EXPECT_EQ(accept(server.number(), nullptr, nullptr), -1);

  // The same program reaches the network when it is let, and its writes are still discarded.
  EXPECT_EQ(reduce_job(0, {"--unconfined", "--fresh"})["lines_after"], 3);
  EXPECT_EQ(read_file_if_exists(precious), "as it was");
  EXPECT_GE(Descriptor(accept(server.number(), nullptr, nullptr)).number(), 0);
}

TEST_F(Reduce, WithoutIsolationRunsNoCandidateAndSaysSo) {
  const Words without_namespaces{
      "unshare", "-Ur", "sh", "-c", R"(echo 0 > /proc/sys/user/max_net_namespaces && exec "$@")", "sh"};
  if (!run_captured({without_namespaces}).status.succeeded())
    GTEST_SKIP() << "it needs a user namespace whose limits it can lower";
  write_job("second");
  Command limited =
      command({"--json", "reduce", "--bad", "second==2.0", "--no-diagnose", "--", "python", "job.py"});
  limited.arguments.insert(limited.arguments.begin(), without_namespaces.begin(), without_namespaces.end());
  const Output output = run_captured(limited);
  EXPECT_EQ(output.status.code, 125);
  const Json result = Json::parse(output.out);
  EXPECT_EQ(result["candidates"], 0);
  EXPECT_THAT(result["reproducer"]["note"].get<std::string>(), HasSubstr("--unconfined"));
  EXPECT_EQ(file_of(result, "repro.py"), "");
}

TEST_F(Reduce, HandsOverTheLastOneThatPassesInAFreshProcess) {
  // A fork has `second` imported already, and so does not miss its import.
  write("job.py", R"(import sys
import second
import colorsys
spare = [1, 2]
for _ in range(100):
    sys.modules["second"].step()
)");
  const Json result = reduce_job();
  EXPECT_THAT(program_of(result), HasSubstr("import second"));
  EXPECT_THAT(result["reproducer"]["note"].get<std::string>(), HasSubstr("this is the last one that passed"));
}

TEST_F(Reduce, KeepsItsBudgetAndLeavesTheBestSoFar) {
  std::string program = "import time, second\nv0 = 0\n";
  for (int line = 1; line < 60; ++line)
    program += fmt::format("v{} = time.sleep(0.003) or v{} + 1\n", line, line - 1);
  write("job.py", program + "for _ in range(100):\n    second.step()\n    time.sleep(0.003 + v59 * 0)\n");
  const Json result = reduce_job(0, {"--reduce-budget", "3s"});

  EXPECT_THAT(result["reproducer"]["note"].get<std::string>(), HasSubstr("--reduce-budget"));
  EXPECT_THAT(program_of(result), HasSubstr("second.step()"));
}

TEST_F(Reduce, SaysWhenThereIsNothingToReduce) {
  write_job("calm");
  const Json flat = answer({"reduce", "--bad", "calm==1.0", "--", "python", "job.py"}, 125);
  EXPECT_THAT(flat["reason"].get<std::string>(), HasSubstr("no growth"));
  EXPECT_EQ(flat["bundle"], nullptr);
  write("repro.py", "mine");
  EXPECT_THAT(membisect({"reduce", "--bad", "calm==1.0", "--out", ".", "--", "python", "job.py"}).errors,
              HasSubstr("would replace"));
}

TEST_F(Reduce, RemembersCandidatesInAFileThatMayBeCutShort) {
  const std::string fixture = read_file(SOURCE_DIR "/tests/fixtures/candidates-v1.tsv");
  write("memory.tsv", fixture + "cut\tyes\t1\t2\t3\t4");
  CandidateCache(folder / "memory.tsv").add("new", std::nullopt);
  const CandidateCache memory(folder / "memory.tsv");
  ASSERT_NE(memory.find("kept"), nullptr);
  EXPECT_EQ(memory.find("kept")->value().steps, 100);
  EXPECT_NE(memory.find("new"), nullptr);
  EXPECT_EQ(memory.find("cut"), nullptr);
  write("memory.tsv", "membisect-candidates\t2\nkept\tno\n");
  EXPECT_EQ(CandidateCache(folder / "memory.tsv").find("kept"), nullptr);
}

}  // namespace
}  // namespace membisect
