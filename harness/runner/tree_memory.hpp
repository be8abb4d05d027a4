#pragma once

#include <sys/types.h>

#include "model/series.hpp"

namespace membisect {

/// The memory of all descendants of a process, from /proc.
TreeSample measure_tree(pid_t ancestor);

}  // namespace membisect
