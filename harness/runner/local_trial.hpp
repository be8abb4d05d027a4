#pragma once

#include <set>
#include <string>

#include "harness/environments/builder.hpp"
#include "harness/gpu/placement.hpp"
#include "harness/runner/folder_view.hpp"
#include "harness/store/store.hpp"

namespace membisect {

struct TrialPlan {
  const Workload& workload;
  const Lock& lock;
  const BuiltEnvironment& built;
  const Placement& placement;
  const std::set<std::string>&
      named_packages;  // those that must come from the environment, if they are loaded
  Limits limits;
  ViewKind view;
  fs::path scratch;  // empty, and outside the working folder
  fs::path log;
  std::vector<fs::path> own_folders;  // membisect's, which are no part of the workload
};

/// The value for LD_PRELOAD. The probe goes first, so that it sees the calls that an allocator of the user's
/// serves.
std::string preload_list(Settings& variables);

/// Runs the workload once on this machine, under the probe. Unavailable when the environment lacks its
/// program.
OrUnavailable<TrialRecord> run_local_trial(const TrialPlan& plan);

}  // namespace membisect
