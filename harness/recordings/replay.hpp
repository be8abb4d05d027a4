#pragma once

#include "model/results.hpp"

namespace membisect {

bool is_recording(const std::filesystem::path& file);

/// Gives a workload that names a recording or a memory snapshot the command that replays it, in a folder of
/// its own below `state`. `limits` say whether it must last longer than it was recorded.
Workload replay_of(Workload workload, const TrialSpec& trial_spec, const std::filesystem::path& state,
                   Progress& progress);

}  // namespace membisect
