#pragma once

#include <map>
#include <string>
#include <vector>

#include "harness/environments/install/micromamba.hpp"

namespace membisect {

/// Solves for `specs` and keeps what it can of `preferred`, which micromamba has no way to ask for.
Expected<std::vector<CondaPackage>> solve_conda(std::vector<std::string> specs,
                                                const std::map<std::string, CondaPackage>& preferred,
                                                CondaBuilds builds, const fs::path& scratch);

bool is_python_package(const CondaPackage& package);

}  // namespace membisect
