#pragma once

#include <set>
#include <string>

#include "harness/environments/builder.hpp"
#include "harness/gpu/placement.hpp"
#include "model/trial.hpp"

namespace membisect {

struct TrialPlan {
  const Workload& workload;
  const Lock& lock;
  const BuiltEnvironment& built;
  const std::vector<RealCard>& cards;
  const std::set<std::string>&
      named_packages;  // those that must come from the environment, if they are loaded
  Limits limits;
  fs::path scratch;  // empty
  fs::path log;
  bool is_in_place = false;  // not isolated
  fs::path state;            // membisect's folder, which is no part of the workload
  int port = 0;              // free, for its ranks to meet at
  Origin origin;
};

}  // namespace membisect
