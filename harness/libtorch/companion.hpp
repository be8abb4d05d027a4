#pragma once

#include "harness/environments/builder.hpp"

namespace membisect {

// A companion is a library of membisect's that runs inside the workload and calls LibTorch: the recorder or
// the replayer. LibTorch has no stable C++ interface, so it is compiled for each build of torch.

/// Tells the trial where its companion is.
constexpr const char* companion_variable = "MEMBISECT_COMPANION";

/// "recorder", "replayer", or nothing for a workload that needs neither.
std::string companion_of(const Workload& workload);

/// Changes with the companions' source.
const std::string& companion_digest();

/// The library, compiled now unless the cache has it.
OrUnavailable<fs::path> build_companion(const std::string& name, const BuiltEnvironment& built,
                                        const fs::path& scratch, Progress& progress);

}  // namespace membisect
