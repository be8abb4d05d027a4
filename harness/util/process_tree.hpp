#pragma once

#include <sys/types.h>

#include <vector>

namespace membisect {

/// The children of `ancestor`, their children and so on, as /proc shows them now.
std::vector<pid_t> descendants_of(pid_t ancestor);

}  // namespace membisect
