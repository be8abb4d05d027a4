#pragma once

#include <set>
#include <string>

#include "harness/environments/builder.hpp"
#include "harness/gpu/placement.hpp"
#include "harness/trial/folder_view.hpp"
#include "harness/trial/gpu_launch.hpp"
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
  ViewKind view;
  fs::path scratch;  // empty, and outside the working folder
  fs::path log;
  std::vector<fs::path> own_folders;  // membisect's, which are no part of the workload
  int port = 0;                       // free, for its ranks to meet at
  Origin origin;
};

/// A trial as it is carried and stored: its series is still text.
struct RawTrial {
  Ending ending = Ending::exit;
  std::string problem;
  std::string log_tail;
  Seconds seconds = 0;
  std::string series_text;
  std::string recording;
};

/// The value for LD_PRELOAD. The probe goes first, so that it sees the calls that an allocator of the user's
/// serves.
std::string preload_list(Settings& variables);

/// What starts the trial under the probe, which writes to series.tsv in the scratch folder. It has no working
/// folder yet.
OrUnavailable<Command> command_for(const TrialPlan& plan, const GpuLaunch& gpu);

/// What a series starts with.
std::string opening_lines(const TrialPlan& plan, const fs::path& view, const GpuLaunch& gpu);

/// How a trial ended. `stopped_for` is the monitor's reason.
Trial trial_from(const TrialPlan& plan, const GpuLaunch& gpu, const std::string& series_text,
                 const ExitStatus& status, std::optional<Ending> stopped_for, bool kernel_has_killed);

/// Runs the workload once on this machine, under the probe. Unavailable when the environment lacks its
/// program.
OrUnavailable<RawTrial> run_local_trial(const TrialPlan& plan);

}  // namespace membisect
