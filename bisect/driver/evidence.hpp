#pragma once

#include "bisect/search/search.hpp"
#include "harness/trials/trial_runner.hpp"
#include "model/results.hpp"

namespace membisect {

/// Names a point by how it differs from the good environment.
std::string label_of(const Point& point, const SearchSpace& space, const std::string& good_label);

/// The peaks and the verdict of a trial that is held against no signature.
std::string figures_in(const Trial& trial, const std::string& step_loop);

/// Adds a line to a bisect's evidence, and tells the user. `measured` is null when no trial ran.
void add_evidence(BisectResult& result, TrialSummary summary, const TrialResult* measured,
                  Progress& progress);

/// The trial's memory over the loop of `finding`, or else over its steps: each metric of each rank.
std::vector<MemoryCurve> curves_of(const Trial& trial, const Finding* finding, const std::string& side);

}  // namespace membisect
