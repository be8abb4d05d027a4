#pragma once

#include "harness/analysis/verdict/trend.hpp"

namespace membisect {

/// A climb beneath readings that scatter by more than it rises, as beside batches of many sizes. The floor
/// cannot tell that from chance, but the order of all the readings can. `lows` has the least before each of
/// them.
std::optional<Trend> trend_under_scatter(const std::vector<Reading>& readings,
                                         const std::vector<Reading>& lows);

}  // namespace membisect
