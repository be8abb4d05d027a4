#pragma once

#include "harness/environments/install/uv.hpp"
#include "model/units.hpp"

namespace membisect {

/// Throws Failure when the environment's downloads cannot fit on the disk. Packages that an environment in
/// the cache has already are taken to be downloaded.
void require_space_for(ResolvedEnv environment, const std::string& label, Uv& uv, const fs::path& cache);

}  // namespace membisect
