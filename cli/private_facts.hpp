#pragma once

#include "model/results.hpp"
#include "reports/bundle/privacy.hpp"

namespace membisect {

/// Finds what the bundle of a result with an repro case must not hold: in this process, the ENVs, the
/// commands, and the files that the trials read. `workload` has the folder in which they ran.
PrivateFacts private_facts(const BisectResult& result, const Workload& workload,
                           const std::vector<std::string>& repeat);

}  // namespace membisect
