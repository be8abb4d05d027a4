#pragma once

#include "harness/execution/worker/job_folder.hpp"

namespace membisect {

/// How one kind of runner gets a job done. It runs in the worker, on the runner's host.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Starts the job unless it has been started, and reports on it until it ends.
  virtual JobResult attend(const Job& job, Progress& progress) const = 0;

  /// Returns when nothing of the job runs any more.
  virtual void cancel(const Job& job, const JobFolder& folder) const = 0;
};

const Backend& local_backend();
const Backend& ssh_backend();
const Backend& slurm_backend();

inline const Backend& backend_of(RunnerKind kind) {
  constexpr std::array backends{local_backend, ssh_backend, slurm_backend};
  static_assert(backends.size() == runner_kinds.size(), "each kind of runner needs one, in their order");
  return backends.at(static_cast<std::size_t>(kind))();
}

}  // namespace membisect
