#pragma once

#include "harness/job/job.hpp"

namespace membisect {

/// Does the whole job on this machine, in containers if it has an image.
JobResult perform(Job job, Progress& progress);

}  // namespace membisect
