#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/finding.hpp"

namespace membisect {

/// A small area chart in block characters, with its range and `unit` written beside it. Empty for too few
/// points.
std::string plot_of(const std::vector<Reading>& curve, std::string_view unit);

}  // namespace membisect
