#pragma once

#include "bisect/search/search.hpp"
#include "harness/runner/bench.hpp"

namespace membisect {

/// An environment, and a trial of it.
struct Side {
  const Lock& lock;
  const Trial& trial;
};

/// What differs between two sides, in the order in which it is worth asking about. `callee` is the finding's.
SearchSpace space_between(const Side& good, const Side& bad, Bench& bench, const std::string& callee = "");

/// Without knowing what the program imports.
SearchSpace space_before_trials(const Lock& good, const Lock& bad, Bench& bench);

}  // namespace membisect
