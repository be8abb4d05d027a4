#pragma once

#include "bisect/driver/bisection.hpp"
#include "harness/trials/harness.hpp"
#include "model/search_plan.hpp"

namespace membisect {

/// Resolves both environments, and builds and runs nothing.
SearchPlan plan_search(const BisectOptions& options, Harness& harness);

}  // namespace membisect
