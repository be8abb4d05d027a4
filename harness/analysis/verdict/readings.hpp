#pragma once

#include <vector>

#include "harness/analysis/verdict/loop_runs.hpp"

namespace membisect {

/// The readings of a metric over a loop; none when it was not measured there. Those of a reserve are
/// the part that exceeds the most that was ever in use.
std::vector<Reading> readings_of(const Series& series, const LoopRun& run, Metric metric);

/// The same, but the least that was in use since the reading before. It sees the steps that were not sampled.
std::vector<Reading> lows_of(const Series& series, const LoopRun& run, Metric metric);

/// A virtual GPU keeps its small tensors in the host's pages, which spoils the figures that count those.
inline bool is_meaningful(const Series& series, Metric metric) {
  return !series.used_virtual_gpu() || (metric != Metric::host_pss && metric != Metric::host_reserved);
}

/// What a sample has in use, for the metrics that count live bytes.
Bytes live_bytes(const Sample& sample, Metric metric, std::int64_t device);

/// Any figure of the process, or of the whole tree, over a loop's iterations.
std::vector<Reading> figures_of(const LoopRun& run, std::int64_t Sample::*figure);

/// A figure of NVML's on the run's device, at the steps where it was asked.
std::vector<Reading> nvml_readings(const LoopRun& run, Bytes DeviceSample::*figure);
std::vector<Reading> tree_readings(const Series& series, const LoopRun& run,
                                   std::int64_t TreeSample::*figure);

/// Whether the tree's `counts` of processes rise by more than workers that come and go would explain.
bool gains_processes(const std::vector<Reading>& counts);

}  // namespace membisect
