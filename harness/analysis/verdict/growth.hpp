#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/analysis/verdict/loop_runs.hpp"
#include "harness/analysis/verdict/trend.hpp"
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
  std::int64_t onset = 0;
  bool is_read_from_outside = false;  // and so not at every sample
};

/// Every rise, however small, the one that explains most first. `chosen_loop` is as in `loops_to_judge`.
std::vector<Growth> growths_in(const Series& series, const std::string& chosen_loop = "");

/// That of the floor of a loop's `readings`, or else one that their scatter hides.
std::optional<Trend> trend_in(const Series& series, const LoopRun& run, Metric metric,
                              const std::vector<Reading>& readings);

/// A metric explains more than one that includes it, when it accounts for half.
double explanatory_weight(Metric metric, double bytes);

}  // namespace membisect
