#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/verdict/loop_runs.hpp"
#include "model/finding.hpp"
#include "model/series.hpp"

namespace membisect {

/// A rise in one metric of one process, counted over the loop that it belongs to.
struct Growth {
  Finding finding;
  std::string loop;  // its identity
  std::int64_t iterations = 0;
  double rate = 0;
  Role role = Role::main;
  LoopRun run;  // valid only as long as the series is
};

/// Every rise, however small, the one that explains most first. `chosen_loop` is as in `loops_to_judge`.
std::vector<Growth> growths_in(const Series& series, const std::string& chosen_loop = "");

struct Pace {
  double rate = 0;
  bool still_climbing = false;
};

/// The rate at which another trial's series grows where `growth` does, in the process where it grows most.
/// Nothing when it did not measure that metric, or did not run that loop well past the onset.
std::optional<Pace> pace_like(const Growth& growth, const Series& series);

/// A metric explains more than one that includes it, when it accounts for half.
double explanatory_weight(Metric metric, double bytes);

/// The operating system's figure wanders by megabytes in a healthy program.
constexpr Bytes least_pss_growth = 16 * mib;
constexpr Bytes least_external_growth = 16 * mib;

}  // namespace membisect
