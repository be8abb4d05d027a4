#pragma once

#include "model/series.hpp"

namespace membisect {

/// When a climb will have used up the memory, or the file descriptors. `all` has the climbs of other ranks.
std::optional<Forecast> forecast_for(const Finding& climb, const std::vector<Finding>& all,
                                     const Series& series);

}  // namespace membisect
