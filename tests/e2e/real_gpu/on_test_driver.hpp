#pragma once

#include "tests/gpu_driver/install.hpp"
#include "tests/support/rig.hpp"

namespace membisect {

using virtual_gpu::Habits;
using virtual_gpu::Pids;

/// A machine with the test driver. Programs reach it through ctypes, with the package `ongpu`.
class OnTestDriver : public Rig {
 protected:
  static constexpr Bytes gib = 1024 * mib;

  OnTestDriver() {
    for (const char* name : {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"}) variables.erase(name);
    variables["DOCKER_HOST"] = "unix://" + (outside / "none.sock").string();
    write("job.py", "import ongpu\nfor _ in range(24):\n    ongpu.step()\n");
  }

  void install(const Habits& habits = {}) {
    variables["LD_LIBRARY_PATH"] = install_test_driver(plan, habits).at("LD_LIBRARY_PATH");
  }

  [[nodiscard]] Json run_in(const std::string& environment, int exit_code) const {
    return answer({"run", environment, "--real", "--no-diagnose", "--", "python", "job.py"}, exit_code);
  }

  [[nodiscard]] Json bisect_on_gpu(const std::string& good, const std::string& bad, int exit_code = 0) const {
    return answer(
        {"--good", good + ",gpu=a100", "--bad", bad + ",gpu=a100", "--real", "--", "python", "job.py"},
        exit_code);
  }

  static std::string reason_of(const Json& result) { return result.value("reason", ""); }

  static void expect_the_leak(const Json& result) {
    EXPECT_EQ(result["measured_on"], "gpu");
    ASSERT_EQ(result["verdict"], "grows") << reason_of(result);
    EXPECT_EQ(result["findings"][0]["metric"], "cuda.external");
    EXPECT_EQ(result["findings"][0]["bytes_per_step"], 4 * mib);
  }

  VirtualGpuPlan plan{.profile = find_gpu_profile("a100").value(),
                      .cuda = "12.8",
                      .driver = "570.86.10",
                      .python = TEST_PYTHON,
                      .scratch = outside / "driver"};
};

}  // namespace membisect
