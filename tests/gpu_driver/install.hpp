#pragma once

#include "harness/execution/virtual_gpu/virtual_gpu.hpp"
#include "tests/gpu_driver/habits.hpp"

namespace membisect {

/// Writes the test driver into the plan's scratch folder, in place of any that is there, and returns the
/// variables with which a program finds it. Its GPUs have "TEST DRIVER" in their names.
EnvVars install_test_driver(VirtualGpuPlan plan, const virtual_gpu::Habits& habits);

}  // namespace membisect
