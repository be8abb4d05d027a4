#pragma once

#include "bisect/bisection.hpp"
#include "model/search_plan.hpp"

namespace membisect {

/// Resolves both ends, and builds and runs nothing.
SearchPlan plan_search(const BisectOptions& options, Bench& bench);

}  // namespace membisect
