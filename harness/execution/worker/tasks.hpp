#pragma once

#include "harness/execution/protocol/job.hpp"

namespace membisect {

/// Does one task where this process is, be that a host or a container: `read_image`, `build`, or `inspect`
/// and `trial` in an environment that has been built.
JobResult do_task(const Job& job, Progress& progress);

}  // namespace membisect
