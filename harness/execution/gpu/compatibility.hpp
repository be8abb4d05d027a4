#pragma once

#include "model/environment.hpp"
#include "model/errors.hpp"

namespace membisect {

/// Whether those factors can run together. Those that are absent are taken to fit. `architecture` is the
/// GPU's compute capability, as in 80 for 8.0.
Expected<void> check_compatibility(const Point& point, int architecture);

}  // namespace membisect
