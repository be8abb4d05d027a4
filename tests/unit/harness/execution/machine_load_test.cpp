#include "harness/execution/dispatch/machine_load.hpp"

#include <gtest/gtest.h>

#include "harness/util/process.hpp"

namespace membisect {
namespace {

TEST(MachineLoad, TwoTrialsThatTakeOverHalfOfTheMemoryCannotGoOnTogether) {
  const Command job{
      {TEST_PYTHON, "-c", "import time; kept = b'x' * (60 << 20); print(flush=True); time.sleep(60)"}};
  const Descriptor output = memory_file();
  Child one(job, output, output);
  Child other(job, output, output);
  while (read_file(output.path()).size() < 2) ASSERT_FALSE(one.ends_within(0.05));
  MachineLoad roomy(1024 * mib);
  EXPECT_TRUE(roomy.watch({one.id(), other.id()}));
  EXPECT_GE(roomy.room_in_memory(), 4);
  MachineLoad tight(200 * mib);
  EXPECT_FALSE(tight.watch({one.id(), other.id()}));
  EXPECT_EQ(tight.room(), 1);
  EXPECT_TRUE(MachineLoad(100 * mib).watch({one.id()}));
}

TEST(MachineLoad, CountsThePagesOfForkedWorkersOnce) {
  const Descriptor output = memory_file();
  Child job({{TEST_PYTHON, "-c", R"(import os, time
kept = b'x' * (60 << 20)
for _ in range(3):
    os.fork()
print(flush=True)
time.sleep(60))"}},
            output, output);
  while (read_file(output.path()).size() < 8) ASSERT_FALSE(job.ends_within(0.05));
  MachineLoad load(1024 * mib);
  load.watch({job.id()});
  EXPECT_GE(load.room_in_memory(), 4);
  EXPECT_LE(load.room_in_memory(), 10);
}

}  // namespace
}  // namespace membisect
