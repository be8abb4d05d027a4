#pragma once

#include "harness/runner/bench.hpp"

namespace membisect {

/// Adds a line to a bisect's evidence, and tells the user. `measured` is null when no trial ran.
void add_evidence(BisectResult& result, TrialSummary summary, const Measured* measured, Progress& progress);

}  // namespace membisect
