#pragma once

#include "bisect/search/differences.hpp"
#include "bisect/search_options.hpp"
#include "harness/runner/bench.hpp"
#include "model/results.hpp"

namespace membisect {

struct BisectOptions {
  EnvSpec good;
  EnvSpec bad;
  Limits limits;
  std::optional<Metric> metric;
  bool fresh = false;
  bool diagnose = true;
  GpuChoice gpus = GpuChoice::real_if_there;
  Bytes peak_gap = 0;    // as in Focus
  bool searches = true;  // else it stops once it knows what sets the ends apart
  SearchOptions search;

  [[nodiscard]] Focus focus() const { return {metric, limits.step_loop, peak_gap}; }
  [[nodiscard]] Reuse reuse() const { return fresh ? Reuse::never : Reuse::if_it_ran; }
};

/// Measures both ends, and runs the trials that the search asks for until it concludes.
BisectResult bisect(const BisectOptions& options, Bench& bench, Progress& progress);

/// Where there is no good end: what the bad one shows by itself.
BisectResult examine_bad_end(const BisectOptions& options, Bench& bench, Progress& progress);

}  // namespace membisect
