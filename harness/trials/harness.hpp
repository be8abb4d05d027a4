#pragma once

#include "harness/trials/runner_environments.hpp"
#include "harness/trials/stored_trials.hpp"

namespace membisect {

/// The real parts behind `EnvironmentSource` and `TrialRunner`, put together for one workload.
struct Harness {
  Harness(Workload workload, const Resources& resources, Store& store, Progress& progress,
          bool in_place = false)
      : jobs(std::move(workload), resources, store.folder(), progress, in_place),
        environments(jobs, resources.image_orders, progress),
        trials(jobs, store) {}

  /// For the end of a command: cancels the jobs that a killed one left, and this one had no use for.
  void finish() { jobs.pool().dispatcher().cancel_abandoned(); }

  JobPlanner jobs;
  RunnerEnvironments environments;
  StoredTrials trials;
};

}  // namespace membisect
