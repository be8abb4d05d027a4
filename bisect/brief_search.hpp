#pragma once

#include "bisect/bisection.hpp"
#include "bisect/search/opening.hpp"
#include "bisect/search_space.hpp"

namespace membisect {

struct BriefAnswer {
  Conclusion conclusion;
  Opening opening;
  Limits limits;  // of its trials
};

/// What a search runs with, and where its evidence goes.
struct SearchMeans {
  const BisectOptions& options;
  Bench& bench;
  BisectResult& result;
  Progress& progress;
};

/// Searches with trials that stop after the opening. Nothing if whole ones, with `limits`, are needed.
std::optional<BriefAnswer> search_briefly(const Signature& whole, const Side& good, const Side& bad,
                                          const Limits& limits, const SearchMeans& means);

}  // namespace membisect
