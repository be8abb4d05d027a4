#pragma once

#include "harness/util/process.hpp"
#include "model/errors.hpp"

namespace membisect {

/// The folder that holds torch, or where that interpreter would install it.
Expected<fs::path> find_site_packages(const fs::path& python, const EnvVars& variables = {});

}  // namespace membisect
