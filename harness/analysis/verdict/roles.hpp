#pragma once

#include "harness/analysis/verdict/loop_runs.hpp"

namespace membisect {

/// The loops of a process that say something about the program, each with what a climb in it means.
std::vector<LoopRun> loops_with_roles(const ProcessSeries& process, const Series& series);

/// What a climb means in a stretch that none of `loops`, which are its process's, covers.
Role role_of_stretch(const LoopRun& stretch, const std::vector<LoopRun>& loops, const Series& series);

/// A process that is replaced again and again gives back all that it gained, so its climbs are no leaks.
void excuse_replaced_processes(std::vector<LoopRun>& runs);

}  // namespace membisect
