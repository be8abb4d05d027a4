#include "tests/support/sandbox.hpp"

namespace membisect {
namespace {

class RunCommand : public Sandbox {};

TEST_F(RunCommand, AHealthyLoopIsFlatAndReportShowsItAgain) {
  const Json result = run("for i in range(300):\n    print(len(bytearray(3_000_000)))\n", 0);
  EXPECT_EQ(result["schema"], 1);
  EXPECT_EQ(result["verdict"], "flat");
  EXPECT_EQ(result["observed"]["steps"], 300);
  EXPECT_EQ(result["observed"]["ended_by"], "exit");
  EXPECT_EQ(result["peaks"]["cpu.tensors"], nullptr);
  EXPECT_GT(result["peaks"]["host.heap"], 3'000'000);
  EXPECT_GT(result["peaks"]["host.pss"], 3'000'000);
  EXPECT_EQ(result["environment"]["packages"], Json({{"calm", "1.0"}}));
  EXPECT_EQ(answer({"report", "1"}, 0), result);
  EXPECT_THAT(membisect({"report"}).out, HasSubstr("python job.py"));
}

TEST_F(RunCommand, SeesSmallPythonObjects) {
  const Json finding =
      run("kept = []\nfor i in range(300):\n    kept.append(tuple(i + 0.5 * j for j in range(500)))\n",
          1)["findings"][0];
  EXPECT_EQ(finding["metric"], "host.heap");
  EXPECT_NEAR(finding["bytes_per_step"].get<double>(), 500 * (32 + 8), 500);
}

TEST_F(RunCommand, SeesRawMappingsButNotABufferBeingFilled) {
  const Json leak =
      run("import mmap\nkept = []\nfor i in range(100):\n    kept.append(mmap.mmap(-1, 1 << 20, "
          "mmap.MAP_PRIVATE))\n"
          "    kept[-1].write(b'x' * (1 << 20))\n",
          1);
  EXPECT_EQ(leak["findings"][0]["metric"], "host.pss");
  EXPECT_EQ(leak["findings"][0]["site"], "job.py:4");
  EXPECT_EQ(leak["findings"][0]["held_by"], "list 'kept'");
  EXPECT_EQ(run("import mmap\nbuffer = mmap.mmap(-1, 100 << 20, mmap.MAP_PRIVATE)\nfor i in range(100):\n"
                "    buffer.write(b'x' * (1 << 20))\n",
                0)["verdict"],
            "flat");
}

TEST_F(RunCommand, SeesSharedMappingsAndPoolWorkers) {
  EXPECT_EQ(run("import mmap\nkept = []\nfor i in range(100):\n    kept.append(mmap.mmap(-1, 1 << 20))\n    "
                "kept[-1].write(b'x' * (1 << 20))\n",
                1)["findings"][0]["metric"],
            "host.shared");
  const Json result = run(R"(import multiprocessing
kept = []
def task(i):
    kept.append(bytearray(200_000))
if __name__ == "__main__":
    with multiprocessing.Pool(2) as pool:
        for _ in pool.imap(task, range(200)):
            pass
)",
                          1);
  EXPECT_EQ(result["findings"][0]["process"], "worker");
}

TEST_F(RunCommand, StepNamesALoopInALibrary) {
  write("job.py", "import leaky\nleaky.main()\n");
  const Json result = answer({"run", "leaky==1.13", "--step", "leaky.py:5", "--", "python", "job.py"}, 1);
  EXPECT_EQ(result["findings"][0]["step"], "leaky.py:5");
}

TEST_F(RunCommand, CountsGrowthOverTheLoopThatMakesIt) {
  const std::string loops =
      "kept = []\nfor epoch in range(20):\n    for batch in range(30):\n        sum(range(9000))\n";
  EXPECT_EQ(run(loops + "        kept.append(bytearray(100_000))\n", 1)["findings"][0]["step"], "job.py:3");
  EXPECT_EQ(run(loops + "    kept.append(bytearray(100_000))\n", 1)["findings"][0]["step"], "job.py:2");
  EXPECT_EQ(run(loops + "        kept.append(bytearray(100_000))\n    kept.clear()\n", 0)["verdict"], "flat");
}

TEST_F(RunCommand, AnEndlessJobIsStoppedAndATimeOutIsNeverFlat) {
  const std::string endless = "import time\nwhile True:\n    time.sleep(0.001)\n";
  const Json observed = run(endless, 0, {"--steps", "333"})["observed"];
  EXPECT_EQ(observed["steps"], 333);
  EXPECT_EQ(observed["ended_by"], "steps");
  EXPECT_EQ(run(endless, 0, {"--duration", "3s"})["observed"]["ended_by"], "duration");
  EXPECT_EQ(run(endless, 125, {"--timeout", "1s"})["verdict"], "inconclusive");
}

TEST_F(RunCommand, ACrashIsBrokenAndItsOutputStaysText) {
  EXPECT_EQ(run("import os\nos.write(2, b'\\x1b[2J\\xff')\nos.abort()\n", 125)["verdict"], "broken");
  EXPECT_THAT(membisect({"report", "1"}).out, HasSubstr("\\x1b[2J"));
}

TEST_F(RunCommand, AKilledProgramKeepsItsFindingsAndIsNoOom) {
  const Json result =
      run("import os\nkept = []\nfor i in range(60):\n    "
          "kept.append(bytearray(100_000))\nos.kill(os.getpid(), 9)\n",
          125);
  EXPECT_EQ(result["verdict"], "broken");
  EXPECT_EQ(result["findings"][0]["site"], "job.py:4");
}

TEST_F(RunCommand, FindsALateOnsetAndSaysWhenMemoryRunsOut) {
  const Json finding =
      run("kept = []\nfor i in range(1000):\n    if i >= 600:\n        kept.append(bytearray(100_000))\n", 1,
          {"--memory-limit", "1G"})["findings"][0];
  EXPECT_NEAR(finding["onset"].get<double>(), 600, 10);
  EXPECT_EQ(finding["site"], "job.py:4");
  EXPECT_NEAR(finding["runs_out"]["steps"].get<double>(), 10'250, 250);
  const std::string text = membisect({"report", "1"}).out;
  EXPECT_THAT(text, HasSubstr("reaches the limit of 1.0 GiB in about 10,000 more steps"));
  EXPECT_THAT(text, HasSubstr("█"));
}

TEST_F(RunCommand, FindsGrowthInABriefEvaluationOnly) {
  const Json finding = run(R"(kept = []
for epoch in range(12):
    for batch in range(50):
        sum(range(50_000))
    for batch in range(10):
        kept.append(bytearray(50_000))
)",
                           1)["findings"][0];
  EXPECT_EQ(finding["site"], "job.py:6");
  EXPECT_NEAR(finding["bytes"].get<double>(), 6e6, 0.5e6);
}

constexpr const char* native_program = R"(#include <unistd.h>
#include <vector>
int main(int count, char**) {
  std::vector<std::vector<char>> kept;
  for (int step = 0; step < 300; ++step) {
    std::vector<char> batch(step % 7 * 3'000'000 + 1, 1);
    if (count > 1) kept.emplace_back(200'000, 1);
    usleep(5000);
  }
})";

TEST_F(RunCommand, AProgramThatIsNotPythonIsSampledOverTime) {
  write("job.cpp", native_program);
  ASSERT_EQ(run_captured({{COMPILER, folder / "job.cpp", "-o", folder / "job"}}).errors, "");
  const Json leak = answer({"run", "calm==1.0", "--", "./job", "leak"}, 1);
  EXPECT_EQ(leak["findings"][0]["metric"], "host.heap");
  EXPECT_EQ(leak["findings"][0]["bytes_per_step"], nullptr);
  EXPECT_GT(leak["findings"][0]["bytes_per_second"], 0);
  EXPECT_NEAR(leak["findings"][0]["bytes"].get<double>(), 54e6, 15e6);
  EXPECT_EQ(answer({"run", "calm==1.0", "--", "./job"}, 0)["observed"]["steps"], nullptr);

  ASSERT_EQ(run_captured({{COMPILER, folder / "job.cpp", "-static", "-o", folder / "job"}}).errors, "");
  EXPECT_THAT(answer({"run", "calm==1.0", "--", "./job"}, 125).value("reason", ""),
              HasSubstr("linked statically"));
}

TEST_F(RunCommand, AShellAroundPythonIsNoEvidence) {
  write("job.py", "import time\ntime.sleep(1)\n");
  EXPECT_EQ(answer({"run", "calm==1.0", "--", "sh", "-c", "python job.py; true"}, 125)["verdict"],
            "inconclusive");
}

TEST_F(RunCommand, BelievesWhatWasLoaded) {
  write("calm.py", "");
  EXPECT_THAT(run("import calm\n", 125).value("reason", ""), HasSubstr("calm was loaded from"));
  EXPECT_THAT(answer({"run", "calm==1.0", "--", TEST_PYTHON, "-c", "pass"}, 125).value("reason", ""),
              HasSubstr("not the environment's"));
}

}  // namespace
}  // namespace membisect
