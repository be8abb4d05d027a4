// A stored trial is reused only while all that it depended on is the same.

#include <fmt/format.h>

#include "tests/support/rig.hpp"

namespace membisect {
namespace {

struct Dependency {
  std::string name;
  std::string test;    // in Python; false at first
  std::string change;  // in the shell; makes it true
};

void PrintTo(const Dependency& dependency, std::ostream* out) { *out << dependency.name; }  // NOLINT

class Reuse : public Rig {
 protected:
  void write_workload(const std::string& test) {
    write("../data/setting", "short");
    write("../data/old/x", "");
    fs::create_symlink("old", outside / "data/latest");
    write("../lib/settings.py", "long = 0");
    write("job.py", fmt::format(R"(import glob, importlib.metadata, importlib.util, os, subprocess, sys
data = "{0}/data"
sys.path.append("{0}/lib")
list(importlib.metadata.distributions())
long = {1}
kept = []
for step in range(200):
    if long and os.environ["MODE"] == "new":
        kept.append(bytearray(100_000))
)",
                                outside.string(), test));
  }

  [[nodiscard]] Json search() const {
    return answer({"--good", "calm==1.0,env.MODE=old", "--bad", "calm==1.0,env.MODE=new", "--no-diagnose",
                   "--", "python", "job.py"},
                  0);
  }

  void expect_reuse_until(const std::function<void()>& change) const {
    EXPECT_EQ(search()["outcome"], "no-difference");
    EXPECT_EQ(search()["trials"], 0);
    change();
    EXPECT_THAT(culprits_in(search()), ElementsAre("env.MODE old -> new"));
  }
};

class Input : public Reuse, public testing::WithParamInterface<Dependency> {};

TEST_P(Input, AChangeHasTheTrialsRunAgain) {
  write_workload(GetParam().test);
  expect_reuse_until([&] { do_run({"sh", "-c", GetParam().change}); });
}

INSTANTIATE_TEST_SUITE_P(
    Changed, Input,
    testing::Values(
        Dependency{"ListedWorkingFolder", "glob.glob('*.shard')", "cd my*; touch b.shard"},
        Dependency{"SoughtInWorkingFolder", "os.path.exists('flag')", "cd my*; touch flag"},
        Dependency{"SoughtInMissingFolder", "os.path.isfile(data + '/a/b/flag')",
                   "mkdir -p data/a/b; touch data/a/b/flag"},
        Dependency{"ListedElsewhere", "len(os.listdir('../data/old')) > 1", "touch data/old/y"},
        Dependency{"ReadElsewhere", "open(data + '/setting').read() != 'short'",
                   "cp -p data/setting time; printf longs >data/setting; touch -r time data/setting"},
        Dependency{"Measured", "os.path.getsize(data + '/setting') > 5", "echo more >>data/setting"},
        Dependency{"ReadByAChild", "subprocess.check_output(['cat', data + '/setting'], env={}) != b'short'",
                   "echo long >data/setting"},
        Dependency{"Link", "os.readlink(data + '/latest') != 'old'",
                   "mkdir data/new; ln -sfn new data/latest"},
        Dependency{"ModuleElsewhere", "__import__('settings').long", "echo 'long = 1' >lib/settings.py"},
        Dependency{"OptionalModule", "importlib.util.find_spec('plugin')", "cd my*; touch plugin.py"}),
    [](const auto& test) { return test.param.name; });

TEST_F(Reuse, OnlyTheTerminalsAndTheJobsVariablesAreIgnored) {
  write_workload("False");
  std::ignore = search();
  for (const char* name : {"TERM", "SSH_TTY", "CI_JOB_ID", "GITHUB_RUN_ID"}) variables[name] = "other";
  EXPECT_EQ(search()["trials"], 0);
  for (const char* name :
       {"TERMINATE_AFTER", "CI_LEVEL", "RUNNER_MODE", "SLURM_JOB_NUM_NODES", "PYTEST_ADDOPTS"}) {
    variables[name] = "2";
    EXPECT_EQ(search()["trials_cached"], 0) << name;
  }
}

TEST_F(Reuse, FilesThatTheProgramNeverAskedForDoNotMatter) {
  write_workload("open(data + '/setting').read() == 'long'");
  std::ignore = search();
  for (const char* name : {"result.json", "other_script.py", "notes/today.md", "../data/other"})
    write(name, "");
  write("job.py", read_file(folder / "job.py"));
  EXPECT_EQ(search()["trials"], 0);
}

TEST_F(Reuse, TheLastOfManyFilesCounts) {
  for (int index = 0; index < 6000; ++index) write(fmt::format("../shards/{}", index), "");
  write_workload("any(map(lambda index: open(f'../shards/{index}').read(), range(6000)))");
  expect_reuse_until([&] { write("../shards/5999", "long"); });
}

}  // namespace
}  // namespace membisect
