#pragma once

#include <optional>
#include <vector>

#include "model/finding.hpp"

namespace membisect {

/// One figure in each run of two sides.
struct Levels {
  std::vector<double> good;
  std::vector<double> bad;
};

/// Whether the bad side's figure is higher.
enum class Gap : std::uint8_t {
  none,
  unproven,  // in every run so far, but not clear of the noise
  sporadic,  // in too few of its runs to follow
  flaky,     // in half of its runs or more, and never on the good side
  clear,
};

constexpr bool is_proven(Gap gap) { return gap >= Gap::flaky; }

Gap gap_between(const Levels& levels, const Margin& margin);

double spread_of(const std::vector<double>& figures);

}  // namespace membisect
