#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "model/environment.hpp"

namespace membisect {

/// Give it at least 16 bytes, where the file has them.
bool looks_like_pickle(std::string_view first_bytes);

struct SnapshotReplay {
  EnvVars variables;               // for the trial's environment, unless the ENV sets them
  std::vector<std::string> notes;  // for the user: how the replay departs from the run
};

/// Turns a PyTorch memory snapshot into a recording of its allocations. It may write further files beside
/// `recording`, which the trial must have in its working folder. Throws UsageError.
SnapshotReplay write_replay_of_snapshot(const std::filesystem::path& snapshot,
                                        const std::filesystem::path& recording);

}  // namespace membisect
