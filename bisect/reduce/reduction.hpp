#pragma once

#include <functional>

#include "harness/runner/bench.hpp"
#include "harness/secrets/secrets.hpp"

namespace membisect {

struct ReduceOptions {
  Seconds budget = 0;
  bool confines = true;  // else candidates run with all the user's rights
  bool fresh = false;
  fs::path state;  // where candidates are remembered
  Secrets secrets;
  std::function<std::string(std::string)> scrub;  // takes folders and names out of text
  std::function<void(const Reproducer&)> save;    // for the best one so far
};

/// The smallest program that could be found to show the finding. Where there is none, its note says why.
Reproducer reduce(const Exhibit& exhibit, const ReduceOptions& options, Bench& bench, Progress& progress);

}  // namespace membisect
