#include "harness/execution/trial/trial_log.hpp"

#include <gmock/gmock.h>

namespace membisect {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(LogTail, HasTheRanksErrorAndNotTheLaunchersFooter) {
  std::string log =
      "[rank1]: ValueError: no such column\n"
      "W0101 torch/distributed/elastic/multiprocessing/api.py:897] Sending process 7 closing signal "
      "SIGTERM\n";
  for (int line = 0; line < 30; ++line) log += "  File \"run.py\", line 1, in main\n";
  log += "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n";
  EXPECT_THAT(telling_lines_of(log), testing::AllOf(HasSubstr("no such column"), Not(HasSubstr("run.py"))));
}

TEST(LogTail, LeavesOutTheAgentsFrames) {
  const std::string tail = telling_lines_of(
      "  File \"job.py\", line 3, in <module>\n    model(x)\n"
      "  File \"/opt/lib/membisect/agent/cpu_emulation/operators.py\", line 9, in run\n    return "
      "func(*args)\n"
      "RuntimeError: shapes differ\n");
  EXPECT_THAT(tail, testing::AllOf(HasSubstr("model(x)\nRuntimeError"), Not(HasSubstr("func"))));
}

}  // namespace
}  // namespace membisect
