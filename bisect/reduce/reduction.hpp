#pragma once

#include <functional>

#include "harness/runner/bench.hpp"

namespace membisect {

struct ReduceOptions {
  Seconds budget = 0;
  bool confines = true;  // else candidates run with all the user's rights
  bool fresh = false;
  fs::path state;                                 // where candidates are remembered
  std::function<std::string(std::string)> scrub;  // takes what is private out of text
  std::function<void(const Reproducer&)> save;    // for the best one so far
};

/// What a bundle carries before anything has been reduced.
Reproducer unreduced(const Workload& workload);

/// The smallest program that could be found to show the finding. Where there is none, its note says why.
Reproducer reduce(const Exhibit& exhibit, const ReduceOptions& options, Bench& bench, Progress& progress);

}  // namespace membisect
