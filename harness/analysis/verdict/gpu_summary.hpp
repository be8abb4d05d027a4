#pragma once

#include "model/results.hpp"

namespace membisect {

/// What each process did on each GPU where it had a context.
std::vector<GpuSummary> gpus_in(const Series& series);

}  // namespace membisect
