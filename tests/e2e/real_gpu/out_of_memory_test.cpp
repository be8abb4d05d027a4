#include <fmt/format.h>

#include "tests/e2e/real_gpu/on_test_driver.hpp"

namespace membisect {
namespace {

using OutOfGpuMemory = OnTestDriver;

TEST_F(OutOfGpuMemory, OutsideTheAllocatorIsAnOomOfThatMetric) {
  install();
  const Json result = bisect_on_gpu("ongpu==2.0", "ongpu==3.0");
  ASSERT_THAT(culprits_in(result), ElementsAre("ongpu 2.0 -> 3.0")) << reason_of(result);
  EXPECT_EQ(result["finding"]["metric"], "cuda.external");
  EXPECT_EQ(result["finding"]["site"], "job.py:3");
}

TEST_F(OutOfGpuMemory, EachLibrarysWordingIsKnownInATrialAndInALog) {
  install({.nvml_milliseconds = 1});
  for (const char* wording :
       {"NCCL WARN Cuda failure 2 'out of memory'", "Failed to CUDA calloc 10485760 bytes",
        "CUDA driver error: out of memory", "Triton Error [CUDA]: out of memory",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "cuMemAlloc: CUDA_ERROR_OUT_OF_MEMORY"}) {
    write("job.py",
          fmt::format("import ongpu\nongpu.take(39_000)\nraise RuntimeError(\"failed\\n{}\\nsee above\")\n",
                      wording));
    const Json result = run_in("ongpu==1.0", 1);
    EXPECT_EQ(result["verdict"], "oom") << wording;
    EXPECT_EQ(result["findings"][0]["metric"], "cuda.external") << wording;
    write("job.log", fmt::format("step 3\nRuntimeError: {}\n", wording));
    EXPECT_EQ(answer({"inspect", "job.log"}, 1)["verdict"], "oom") << wording;
  }
}

TEST_F(OutOfGpuMemory, ANeighbourIsNamedAndNoReleaseIsBlamed) {
  install({.neighbour_bytes = 39 * gib - 100 * mib});
  const Json result = bisect_on_gpu("ongpu==1.0", "ongpu==1.3", 125);
  EXPECT_THAT(reason_of(result), HasSubstr("38.9 GiB was held by process 4242"));
  EXPECT_THAT(culprits_in(result), IsEmpty());
}

TEST_F(OutOfGpuMemory, ANeighbourIsToldOfWhereNvmlHidesIt) {
  write("job.py", "import ongpu\nfor _ in range(24):\n    ongpu.take(1024)\n");
  for (const Habits& habits :
       {Habits{.neighbour_bytes = 30 * gib, .lists_neighbour = false},
        Habits{.pids = Pids::left_out, .neighbour_bytes = 30 * gib, .lists_neighbour = false},
        Habits{.neighbour_bytes = 30 * gib, .lists_neighbour = false, .neighbour_comes_late = true}}) {
    install(habits);
    const Json result = run_in("ongpu==1.0", 125);
    EXPECT_THAT(reason_of(result), HasSubstr("30.0 GiB was held by processes that cannot be seen"));
    EXPECT_EQ(result["devices"][0]["peak_other_processes"], 30 * gib);
    EXPECT_THAT(result["findings"], IsEmpty());
  }
}

TEST_F(OutOfGpuMemory, ASmallNeighbourIsNotBlamed) {
  install({.nvml_milliseconds = 1, .neighbour_bytes = gib});
  write("job.py", "import ongpu\nfor _ in range(50):\n    ongpu.take(1024)\n");
  const Json result = run_in("ongpu==1.0,gpu=a100", 1);
  EXPECT_EQ(result["verdict"], "oom");
  EXPECT_EQ(result["findings"][0]["bytes_per_step"], gib);
}

}  // namespace
}  // namespace membisect
