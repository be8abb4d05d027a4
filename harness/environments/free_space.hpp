#pragma once

#include "harness/environments/uv.hpp"
#include "model/units.hpp"

namespace membisect {

/// Throws Failure when the lock's downloads cannot fit on the disk. Packages that an environment in the
/// cache has already are taken to be downloaded.
void require_space_for(Lock lock, const std::string& label, Uv& uv, const fs::path& cache);

}  // namespace membisect
