#pragma once

#include "harness/environments/uv.hpp"

namespace membisect {

/// Chooses among torch's CUDA builds on pip's indexes, and swaps the NVIDIA libraries that a build pins.
class CudaStack {
 public:
  explicit CudaStack(Uv& uv) : uv_(uv) {}

  /// The newest release that the user's index has built for that CUDA, or nothing.
  std::string newest_torch_for(const std::string& cuda, const std::string& python);

  /// Gives the lock the library factors in `wanted`. A version's first numbers stand for its newest release.
  std::optional<Unavailable> fit(Lock& lock, const Settings& wanted);

  /// The releases of the wheel that a library factor is in that lock.
  const std::vector<std::string>& releases_of(const std::string& factor, const Lock& lock);

 private:
  std::optional<Unavailable> take_build(Lock& lock, const std::string& cuda);
  const std::vector<std::string>& listed(const std::string& package);

  Uv& uv_;
  std::map<std::string, std::vector<std::string>> listed_;
  std::string why_no_pytorch_index_;
};

}  // namespace membisect
