#include "tests/support/sandbox.hpp"

namespace membisect {
namespace {

class OutOfMemory : public Sandbox {
 protected:
  [[nodiscard]] std::string cause(const std::string& program,
                                  const Words& options = {"--memory-limit", "200M"}) const {
    const Json result = run(program, 1, options);
    EXPECT_EQ(result["verdict"], "oom");
    EXPECT_EQ(result["observed"]["ended_by"], "oom");
    return gist_of(result["findings"][0]);
  }
};

TEST_F(OutOfMemory, TheLimitStopsALeakThatIgnoresSignals) {
  EXPECT_EQ(cause("import signal, time\nsignal.signal(15, signal.SIG_IGN)\nkept = []\nfor i in "
                  "range(3000):\n    kept.append(b'x' * 1_000_000)\n    time.sleep(0.002)\n"),
            "leak at job.py:5, held by list 'kept'");
  EXPECT_LT(answer({"report", "1"}, 0)["peaks"]["host.heap"], 1000 * mib);
}

TEST_F(OutOfMemory, TheLimitCountsAllProcessesAndSharedPagesOnce) {
  const std::string fork = "child = os.fork() == 0\n";
  const std::string ballast = "ballast = b'x' * 130_000_000\n";
  const std::string rest = "for i in range(20):\n    time.sleep(0.05)\nchild or os.wait()\n";
  EXPECT_EQ(run("import os, time\n" + ballast + fork + rest, 0, {"--memory-limit", "200M"})["verdict"],
            "flat");
  EXPECT_EQ(run("import os, time\n" + fork + ballast + rest, 1, {"--memory-limit", "200M"})["verdict"],
            "oom");
}

TEST_F(OutOfMemory, AFailedAllocationIsAPeakAtItsLine) {
  EXPECT_THAT(cause("model = bytes(9_000_000)\nfor i in range(50):\n    batch = bytearray(1 << 50 if i == 40 "
                    "else 1000)\n",
                    {}),
              testing::StartsWith("peak at job.py:3, held by the operation itself"));
  EXPECT_GT(answer({"report", "1"}, 0)["findings"][0]["bytes"], Bytes{1} << 49);
}

TEST_F(OutOfMemory, AClimbInsideTheFirstStepIsAnAccumulation) {
  EXPECT_EQ(cause("import time\nfor step in range(9):\n    parts = []\n    for i in range(30):\n        "
                  "parts.append(b'x' * 20_000_000)\n        time.sleep(0.02)\n"),
            "accumulation at job.py:5, held by list 'parts'");
}

TEST_F(OutOfMemory, PyTorchsExceptionCountsButNotOneThatWasSurvivedOrOnlyMentioned) {
  const Json raised = run(
      "def step():\n    raise RuntimeError('CUDA out of memory. Tried to allocate 2.00 GiB')\nstep()\n", 1);
  EXPECT_EQ(raised["verdict"], "oom");
  EXPECT_EQ(raised["findings"][0]["site"], "job.py:2");
  const std::string survived =
      "try:\n    bytearray(1 << 50)\nexcept MemoryError:\n    print('MemoryError')\nfor i in range(20):\n    "
      "pass\n";
  EXPECT_EQ(run(survived, 0)["verdict"], "flat");
  EXPECT_EQ(run(survived + "raise KeyError(1)\n", 125)["verdict"], "broken");
}

TEST_F(OutOfMemory, IsALowerBoundInABisect) {
  write("job.py",
        "import sys\nweights = b'w' * 60_000_000\nfor step in range(20):\n    batch = b'x' * "
        "int(sys.argv[1])\n    del batch\n");
  const auto bisect_sizes = [&](const std::string& good, const std::string& bad) {
    return answer({"--good", "calm==1.0,var.size=" + good, "--bad", "calm==1.0,var.size=" + bad,
                   "--memory-limit", "200M", "--", "python", "job.py", "{size}"},
                  0);
  };
  const Json found = bisect_sizes("1000", "300000000");
  EXPECT_THAT(culprits_in(found), ElementsAre("var.size 1000 -> 300000000"));
  EXPECT_EQ(found["finding"]["kind"], "peak");
  EXPECT_EQ(found["finding"]["site"], "job.py:4");
  EXPECT_EQ(bisect_sizes("300000000", "1000")["outcome"], "reversed");
  EXPECT_EQ(bisect_sizes("300000000", "900000000")["outcome"], "workload");
}

}  // namespace
}  // namespace membisect
