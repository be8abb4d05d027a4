#pragma once

#include "bisect/reduce/stage.hpp"

namespace membisect {

struct ForkPlan {
  Workload workload;
  Lock lock;
  BuiltEnvironment built;
  std::vector<RealCard> cards;
  std::vector<std::string> libraries;  // to import before the first fork
  std::string diagnosis;               // any plan for the metric, if the scripts will be diagnosed
  bool is_confined = true;
};

/// The scripts run in forks of one Python on this machine, which has imported their libraries. Their command
/// must be plain `python`.
std::unique_ptr<Stage> forking_stage(ForkPlan plan);

}  // namespace membisect
