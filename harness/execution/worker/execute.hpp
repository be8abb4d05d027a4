#pragma once

#include "harness/execution/protocol/job.hpp"

namespace membisect {

/// Does the whole job on this machine, in containers if it has an image.
JobResult execute(Job job, Progress& progress);

}  // namespace membisect
