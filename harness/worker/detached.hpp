#pragma once

#include "harness/worker/job_folder.hpp"

namespace membisect {

/// Has a process of its own do the job, which a lost connection does not end, and waits for it.
JobResult attend_detached(const Job& job, Progress& progress);

void stop_detached(const JobFolder& folder);

}  // namespace membisect
