#pragma once

#include "model/environment.hpp"

namespace membisect {

/// The recipe for an image with exactly that environment.
std::string containerfile_of(const ResolvedEnv& environment);

}  // namespace membisect
