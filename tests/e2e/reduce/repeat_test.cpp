// Each test runs the command that ISSUE.md gives, in a shell.

#include "model/text.hpp"
#include "tests/e2e/reduce/reducing.hpp"

namespace membisect {
namespace {

class RepeatCommand : public Sandbox {
 protected:
  static std::string line_in(const std::string& issue) {
    const std::size_t start = issue.find("```sh\n") + 6;
    return issue.substr(start, issue.find('\n', start) - start);
  }

  /// With no stored trial to go by.
  Json result_of(const std::string& line) {
    remove_tree(folder / ".membisect");
    const Output output =
        run_captured({{"sh", "-c", "membisect() { " BUILD_DIR "/bin/membisect --json \"$@\"; }; " + line},
                      variables,
                      folder});
    EXPECT_EQ(output.status.code, 0) << line << output.errors;
    return Json::parse(output.out);
  }

  Json repeated(const Json& result) { return result_of(line_in(file_of(result, "ISSUE.md"))); }
};

TEST_F(RepeatCommand, KeepsEveryOptionThatWasGiven) {
  write_job("leaky");
  // Both environments are good, so only a scan finds the leak between them.
  const Json first = answer(
      {"--good", "leaky==1.8", "--bad=leaky==2.0", "--scan", "--timeout", "2m", "--network", "--keep-writes",
       folder / "a", "--keep-writes", "b", "--out", "mine", "--no-diagnose", "--", "python", "job.py"},
      0);
  EXPECT_EQ(
      line_in(file_of(first, "ISSUE.md")),
      "membisect --no-reduce --good leaky==1.8 --bad leaky==2.0 --scan --timeout 2m --network --keep-writes "
      "./a --keep-writes b --no-diagnose -- python job.py");
  ASSERT_THAT(culprits_in(first), Not(IsEmpty()));
  EXPECT_EQ(culprits_in(repeated(first)), culprits_in(first));
}

TEST_F(RepeatCommand, NamesTheWorkloadOfAConfigurationElsewhere) {
  fs::create_directories(outside / "project");
  write_file(outside / "project/job.py", "import calm, second\nfor _ in range(100):\n    second.step()\n");
  write_file(outside / "project/other.toml",
             "[workload.job]\ncommand = ['python', 'job.py']\nrequirements = ['calm==1.0']\n"
             "[env.old]\npip.second = '1.0'\n[env.new]\npip.second = '2.0'\n");
  const Json first = answer({"reduce", "--good", "old", "--bad", "new", "--config",
                             outside / "project/other.toml", "--runner", "local", "--no-diagnose"},
                            0);
  EXPECT_EQ(
      line_in(file_of(first, "ISSUE.md")),
      "membisect reduce --good old --bad new --config ./../project/other.toml --runner local --no-diagnose "
      "--workload job");
  EXPECT_EQ(program_of(repeated(first)), program_of(first));
}

TEST_F(RepeatCommand, WorksWithMadeUpSecretsAndTheHomeFolder) {
  variables["HOME"] = outside / "home";
  fs::create_directories(outside / "home");
  write_file(outside / "home/my data", "ab");
  write("job.py", R"(import os, sys, picky
for _ in range(100):
    picky.step(0, "", 22, os.environ["DB_PWD"], sys.argv[2], open(sys.argv[3]).read())
)");
  const Json first =
      answer({"--good", "picky==1.0,env.DB_PWD=FAKEvalue1", "--bad", "picky==2.0,env.DB_PWD=FAKEvalue1",
              "--no-diagnose", "--", "python", "job.py", "--token", "FAKEvalue2", outside / "home/my data"},
             0);
  EXPECT_THAT(file_of(first, "ISSUE.md"), testing::AllOf(HasSubstr("are made up"), Not(HasSubstr("FAKE"))));
  EXPECT_THAT(culprits_in(repeated(first)), ElementsAre("picky 1.0 -> 2.0"));
}

TEST_F(RepeatCommand, OfTheMatrixIsABisect) {
  write_job("second, calm");
  Json cell;
  for (const std::string release : {"1.0", "3.0"}) {
    write("night.toml",
          "[matrix]\nsteps = 80\n[workload.job]\ncommand = ['python', 'job.py']\n"
          "requirements = ['calm==1.0']\n[env.e]\npip.second = '" +
              release + "'\n");
    cell = answer({"matrix", "--config", "night.toml", "--gpu", "cpu", "--no-reduce", "--no-diagnose",
                   "--timeout", "5m", "--out", "report"},
                  release == "1.0" ? 0 : 1)["cells"][0];
  }
  const std::string line =
      line_in(read_file(folder / "report" / cell["bundle"].get<std::string>() / "ISSUE.md"));
  EXPECT_THAT(line, testing::AllOf(HasSubstr("--workload job --steps 80"), HasSubstr("--config night.toml")));
  EXPECT_THAT(culprits_in(result_of(line)), ElementsAre("second 1.0 -> 2.0"));
}

}  // namespace
}  // namespace membisect
