#pragma once

#include "bisect/driver/search_driver.hpp"
#include "bisect/search/short_trial.hpp"

namespace membisect {

struct ShortTrialAnswer {
  Conclusion conclusion;
  TrialSpec trial_spec;  // of its trials
  std::map<Point, Tried> tried;
};

/// Searches with trials that stop after the opening, and checks the answer with `whole` ones. Nothing if all
/// must be whole.
std::optional<ShortTrialAnswer> search_with_short_trials(const Signature& signature, const Tried& good,
                                                         const Tried& bad, SearchDriver& whole,
                                                         const SearchContext& context);

/// Gives the reducer brief trials of the repro case's sides to work from.
void shorten(ReproCase& repro_case, const ShortTrialAnswer& brief, const Focus& focus);

}  // namespace membisect
