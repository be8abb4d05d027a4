#pragma once

#include "harness/analysis/verdict/loop_runs.hpp"

namespace membisect {

/// The stretches of a process's life that none of its `loops` covers, each as a loop over the milliseconds in
/// which the process was at work.
std::vector<LoopRun> stretches_outside(const std::vector<LoopRun>& loops, const ProcessSeries& process,
                                       const Series& series);

/// The whole trial as such a loop, with the process tree's figures alone.
std::optional<LoopRun> tree_clock(const Series& series);

/// Over less time than this, a climb cannot be told from a program's start or its last act.
constexpr Seconds shortest_clock = 0.5;

}  // namespace membisect
