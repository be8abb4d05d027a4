#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/units.hpp"

namespace membisect {

/// What PyTorch can learn about a GPU. The figures and their sources are in profiles.toml.
struct GpuProfile {
  std::string name;     // "a100"
  std::string product;  // as NVML names it
  int major = 0;
  int minor = 0;
  Bytes memory = 0;  // the total that CUDA reports
  int multiprocessors = 0;
  int threads_per_multiprocessor = 0;
  int blocks_per_multiprocessor = 0;
  Bytes shared_memory_per_multiprocessor = 0;
  Bytes shared_memory_per_block = 0;  // for a kernel that opts in
  Bytes l2_cache = 0;
  std::vector<std::string> aliases;
  std::string source;
};

const std::vector<GpuProfile>& gpu_profiles();

/// By a short name or a product's name: "4090", "RTX 4090", "a100-40gb", "NVIDIA A100-SXM4-80GB".
std::optional<GpuProfile> find_gpu_profile(std::string_view spelling);

}  // namespace membisect
