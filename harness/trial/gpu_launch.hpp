#pragma once

#include "harness/gpu/placement.hpp"
#include "harness/system/process.hpp"
#include "harness/virtual_gpu/virtual_gpu.hpp"
#include "model/errors.hpp"
#include "model/trial.hpp"

namespace membisect {

/// Newer releases of torch have another name for it, but still read this one.
constexpr const char* allocator_variable = "PYTORCH_CUDA_ALLOC_CONF";

/// From the `allocator` factor, or else from the variable.
std::string allocator_settings(const Lock& lock);

/// The lock without the wheels that the virtual GPU stands in for.
Lock installable(Lock lock);

std::vector<Guess> guesses_in(const std::vector<GuessedRead>& reads);

/// The GPU's part in one trial.
class GpuLaunch {
 public:
  /// `cards` are the real ones that it was given.
  GpuLaunch(const Lock& lock, std::vector<RealCard> cards, const fs::path& scratch);

  /// Has the command find its cards, real or virtual. Call it once the command has its own preloads.
  std::optional<Unavailable> prepare(Command& command, const fs::path& python) const;

  /// For the series, before the command starts and after it has ended.
  [[nodiscard]] std::string lines_before() const;
  [[nodiscard]] std::string lines_after() const;

  [[nodiscard]] VirtualGpuReport report() const { return read_virtual_gpu_report(folder_); }

  /// A loop that waits on a guessed value may never end, and nothing can be concluded from it anyway.
  [[nodiscard]] bool has_gone_astray() const;

  /// Makes the trial broken if it needed what the virtual GPU lacks, or had another card or library than was
  /// asked for.
  void check(Trial& trial) const;

 private:
  const Lock& lock_;
  std::vector<RealCard> cards_;
  fs::path folder_;
};

}  // namespace membisect
