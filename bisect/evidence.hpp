#pragma once

#include "harness/runner/bench.hpp"

namespace membisect {

/// Adds a line to a bisect's evidence, and tells the user. `measured` is null when no trial ran.
void add_evidence(BisectResult& result, TrialSummary summary, const Measured* measured, Progress& progress);

/// The trial's memory over the loop of `finding`, or else over its steps: each metric of each rank.
std::vector<MemoryCurve> curves_of(const Trial& trial, const Finding* finding, const std::string& side);

}  // namespace membisect
