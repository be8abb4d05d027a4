#pragma once

#include <string>

#include "model/environment.hpp"

namespace membisect {

/// Why those factors cannot run together, with the remedy, or nothing. Those that are absent are taken to
/// fit. `architecture` is the GPU's compute capability, as in 80 for 8.0.
std::string incompatibility_in(const Point& point, int architecture);

}  // namespace membisect
