#pragma once

#include <vector>

#include "harness/util/files.hpp"

namespace membisect {

// The worker runtime is all that a worker needs: itself, the probe, the installers, and its own C library and
// loader. So it runs on a host or in an image that has nothing of membisect's, whatever its glibc.

/// Changes with the build.
std::string runtime_name();

/// The worker runtime in that cache, made if need be. A worker that runs from a worker runtime gives its own.
fs::path ensure_runtime(const fs::path& cache);

/// The words that start the worker of a worker runtime.
std::vector<std::string> worker_in(const fs::path& runtime);

/// The words that start the worker that lies beside this program.
std::vector<std::string> own_worker();

}  // namespace membisect
