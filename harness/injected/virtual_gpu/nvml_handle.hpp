#pragma once

#include <nvml.h>

#include "harness/injected/virtual_gpu/device_state.hpp"

namespace membisect::virtual_gpu {

/// A handle is its GPU's number plus one.
inline int gpu_behind(nvmlDevice_t handle) {
  return static_cast<int>(reinterpret_cast<std::intptr_t>(handle)) - 1;
}
inline bool is_gpu(int gpu) { return gpu >= 0 && gpu < machine().device_count; }

}  // namespace membisect::virtual_gpu
