#pragma once

#include "model/results.hpp"
#include "workloads/recording/outline.hpp"

namespace membisect {

bool is_recording(const std::filesystem::path& file);

/// Throws a UsageError that calls the file `name`.
recording::Outline checked_outline(const std::filesystem::path& file, const std::string& name);

/// Gives a workload that names a recording or a memory snapshot the command that replays it, in a folder of
/// its own below `state`. `limits` say whether it must last longer than it was recorded.
Workload replay_of(Workload workload, const Limits& limits, const std::filesystem::path& state,
                   Progress& progress);

}  // namespace membisect
