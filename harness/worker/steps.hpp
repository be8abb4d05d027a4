#pragma once

#include "harness/job/job.hpp"

namespace membisect {

/// Does one task where this process is, be that a host or a container: `read_image`, `build`, or `inspect`
/// and `trial` in an environment that has been built.
JobResult do_step(const Job& job, Progress& progress);

}  // namespace membisect
