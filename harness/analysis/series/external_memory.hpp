#pragma once

#include "model/series.hpp"

namespace membisect {

/// Finds each process among those that NVML lists on its GPUs, and works out what it has there beyond
/// PyTorch's reserved bytes. Where two entries could be the process, that stays unmeasured.
Series with_external_memory(Series series);

}  // namespace membisect
