#pragma once

#include "harness/analysis/verdict/judge.hpp"

namespace membisect {

struct Findings {
  std::vector<Finding> all;        // those that still climb first, and then the one that explains most
  std::optional<Finding> unclear;  // a climb that may be a leak, or loading
};

/// All that is large enough to report, each thing once and in the metric that says most about it.
Findings findings_in(const Series& series, const JudgeOptions& options);

}  // namespace membisect
