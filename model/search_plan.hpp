#pragma once

#include "model/environment.hpp"
#include "model/units.hpp"

namespace membisect {

/// What a bisect is expected to cost, before anything has run.
struct SearchPlan {
  struct Factor {
    std::string name;
    std::string good;
    std::string bad;
    std::int64_t between = 0;  // releases
  };

  ResolvedEnv good;
  ResolvedEnv bad;
  std::vector<Factor> factors;
  std::vector<std::string> dependencies;  // that differ too
  int trials = 0;                         // for one culprit
  std::optional<Bytes> download_for_endpoints;
  std::optional<Bytes> download_for_search;
};

}  // namespace membisect
