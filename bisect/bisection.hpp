#pragma once

#include "bisect/search/signature.hpp"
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
};

/// Measures both ends, and runs the trials that the search asks for until it concludes.
BisectResult bisect(const BisectOptions& options, Bench& bench, Progress& progress);

}  // namespace membisect
