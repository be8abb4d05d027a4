#pragma once

#include "harness/analysis/verdict/trend.hpp"

namespace membisect {

/// The earliest short stretch of steps that shows the trend clear of warm-up and noise.
std::optional<Window> window_on(const std::vector<Reading>& readings, const Trend& trend);

}  // namespace membisect
