#pragma once

#include <string>
#include <vector>

#include "model/units.hpp"

namespace membisect {

struct RealGpu {
  std::string uuid;
  std::string product;
  Bytes memory = 0;
  Bytes used = 0;
  int major = 0;
  int minor = 0;
  std::vector<std::int64_t> tenants;  // the pids of the processes on it now
};

struct Machine {
  std::string driver;
  std::vector<RealGpu> gpus;  // those that CUDA_VISIBLE_DEVICES allows
  std::string why_none;
};

/// Asks NVML, which is loaded only now, so that membisect starts where there is none.
Machine this_machine();

}  // namespace membisect
