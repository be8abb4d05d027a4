#pragma once

#include <vector>

#include "harness/system/files.hpp"

namespace membisect {

// The kit is all that a worker needs: itself, the probe, the installers, and its own C library and loader. So
// it runs on a host or in an image that has nothing of membisect's, whatever its glibc.

/// Changes with the build.
std::string kit_name();

/// The kit in that cache, made if need be. A worker that runs from a kit gives its own.
fs::path ensure_kit(const fs::path& cache);

/// The words that start the worker of a kit.
std::vector<std::string> worker_in(const fs::path& kit);

/// The words that start the worker that lies beside this program.
std::vector<std::string> own_worker();

}  // namespace membisect
