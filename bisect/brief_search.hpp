#pragma once

#include "bisect/search/opening.hpp"
#include "bisect/trials.hpp"

namespace membisect {

struct BriefAnswer {
  Conclusion conclusion;
  Limits limits;  // of its trials
  std::map<Point, Tried> tried;
};

/// Searches with trials that stop after the opening, and checks the answer with `whole` ones. Nothing if all
/// must be whole.
std::optional<BriefAnswer> search_briefly(const Signature& signature, const Tried& good, const Tried& bad,
                                          Trials& whole, const SearchMeans& means);

/// Gives the reducer brief trials of the exhibit's sides to work from.
void shorten(Exhibit& exhibit, const BriefAnswer& brief, const Focus& focus);

}  // namespace membisect
