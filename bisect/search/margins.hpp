#pragma once

#include <optional>
#include <vector>

#include "model/finding.hpp"

namespace membisect {

/// How far apart two sides must be in one figure.
struct Margin {
  std::optional<Bytes> least;  // for a gap that repeats; none where chance alone makes gaps that repeat
  Bytes wide = 0;              // with `wide_share` of the lower figure, for a gap that one run can show
  double wide_share = 0;
  int least_runs = 3;           // of each side, for a gap that is not wide
  bool heeds_outliers = false;  // a wide gap in only some of the runs is no chance
  bool is_steady = false;       // nor is a narrow one, where the other side's runs are alike

  [[nodiscard]] bool is_wide(double good, double bad) const;
};

/// In bytes over the run.
Margin leak_margin(Metric metric);
Margin peak_margin(Metric metric);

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
