#pragma once

#include "harness/execution/trial/trial_plan.hpp"
#include "harness/util/process.hpp"

namespace membisect {

/// Has the command's writes discarded, and gives its compilers empty caches.
void isolate(Command& command, const TrialPlan& plan);

/// The canonical paths below which this trial's writes are real. The reducer's candidates have none.
std::vector<fs::path> kept_paths_of(const TrialPlan& plan);

/// The folders of the cache that the trial's Python and packages lie in, or their bytecode.
std::vector<fs::path> cached_folders_of(const TrialPlan& plan);

/// Whether trials here get overlays from the kernel.
bool has_overlays(const fs::path& scratch);

/// Whether a command can be confined on this machine.
Expected<void> check_confinement(const fs::path& scratch);

}  // namespace membisect
