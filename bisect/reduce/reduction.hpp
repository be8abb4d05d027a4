#pragma once

#include <functional>

#include "harness/analysis/secrets/secrets.hpp"
#include "harness/trials/harness.hpp"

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
Reproducer reduce(const ReproCase& repro_case, const ReduceOptions& options, Harness& harness,
                  Progress& progress);

}  // namespace membisect
