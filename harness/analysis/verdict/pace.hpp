#pragma once

#include "harness/analysis/verdict/growth.hpp"

namespace membisect {

/// How one trial grows at the place where another does.
struct Pace {
  double rate = 0;  // for each of the other's steps, or of its milliseconds
  bool still_climbing = false;
  double late_rate = 0;  // in the last quarter
  double total = 0;      // over its own steps
  double per_second = 0;
  std::int64_t steps = 0;
  double whole = 0;  // the total, with what it gained more slowly before the onset
};

/// In the process where it grows most. Nothing when the series did not measure that metric, or did not run
/// that loop well past the onset.
std::optional<Pace> pace_like(const Growth& growth, const Series& series);

/// Whether the trial ran far enough, and has no pace only because it was read too seldom from outside.
bool is_read_too_seldom(const Growth& growth, const Series& series);

}  // namespace membisect
