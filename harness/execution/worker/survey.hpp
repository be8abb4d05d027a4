#pragma once

#include "harness/execution/protocol/job.hpp"

namespace membisect {

Origin origin_of(const Runner& runner);

/// What this machine has for that runner and workload.
Survey survey_for(const Job& job);

}  // namespace membisect
