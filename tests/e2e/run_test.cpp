#include "tests/support/sandbox.hpp"

namespace membisect {
namespace {

class RunCommand : public Sandbox {
 protected:
  Json run(const std::string& program, int exit_code, Words options = {}) {
    write("job.py", program);
    options.insert(options.begin(), {"run", "calm==1.0"});
    options.insert(options.end(), {"--", "python", "job.py"});
    return answer(options, exit_code);
  }
};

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
  EXPECT_EQ(run("import mmap\nbuffer = mmap.mmap(-1, 100 << 20, mmap.MAP_PRIVATE)\nfor i in range(100):\n"
                "    buffer.write(b'x' * (1 << 20))\n",
                0)["verdict"],
            "flat");
}

TEST_F(RunCommand, SeesSharedMappingsAndPoolWorkers) {
  EXPECT_EQ(run("import mmap\nkept = []\nfor i in range(100):\n    kept.append(mmap.mmap(-1, 1 << 20))\n    "
                "kept[-1].write(b'x' * (1 << 20))\n",
                1)["findings"][0]["metric"],
            "host.pss");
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

TEST_F(RunCommand, BelievesWhatWasLoaded) {
  write("calm.py", "");
  EXPECT_THAT(run("import calm\n", 125).value("reason", ""), HasSubstr("calm was loaded from"));
  EXPECT_THAT(answer({"run", "calm==1.0", "--", TEST_PYTHON, "-c", "pass"}, 125).value("reason", ""),
              HasSubstr("not the environment's"));
}

}  // namespace
}  // namespace membisect
