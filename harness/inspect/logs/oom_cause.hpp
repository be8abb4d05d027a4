#pragma once

#include "model/inspection.hpp"

namespace membisect {

/// Sets its cause and reason from its figures.
void explain(OutOfMemory& oom);

/// Nothing where the program's own memory is not to blame, or not known.
std::optional<Finding> finding_of(const OutOfMemory& oom);

}  // namespace membisect
