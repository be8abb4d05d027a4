#pragma once

#include "harness/verdict/loop_runs.hpp"

namespace membisect {

/// For each process that is not Python and lived for most of the trial, its memory at even intervals, as a
/// loop over milliseconds. A program that the probe could not enter has one with the process tree's figures
/// alone.
std::vector<LoopRun> clock_runs(const Series& series);

/// Over less time than this, a climb cannot be told from a program's start.
constexpr Seconds shortest_clock = 0.5;

}  // namespace membisect
