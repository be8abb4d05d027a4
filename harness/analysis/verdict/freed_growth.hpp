#pragma once

#include "harness/analysis/verdict/loop_runs.hpp"
#include "harness/analysis/verdict/sawtooth.hpp"

namespace membisect {

/// Memory that climbs and is given back: accumulations, and garbage that waits for the collector.
std::vector<Finding> released_climbs_in(const Series& series, const std::string& chosen_loop = "");

/// Whether the program went on after the loop, without the `bytes` that it had gained there.
bool is_released_after(const LoopRun& run, Metric metric, Bytes bytes);

/// An accumulation over one ramp of a loop.
Finding accumulation_over(const LoopRun& run, Metric metric, const Ramp& ramp);

/// The bytes that Python's collector frees in a step of that loop, in the process where they are most.
std::optional<double> garbage_per_step(const Series& series, const std::string& loop, Metric metric);

}  // namespace membisect
