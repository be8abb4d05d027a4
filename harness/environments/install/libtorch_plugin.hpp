#pragma once

#include "harness/environments/install/builder.hpp"

namespace membisect {

// A plugin is a library of membisect's that runs inside the workload and calls LibTorch: the recorder or
// the replayer. LibTorch has no stable C++ interface, so it is compiled for each build of torch.

/// Tells the trial where its plugin is.
constexpr const char* plugin_variable = "MEMBISECT_COMPANION";

/// "recorder", "replayer", or nothing for a workload that needs neither.
std::string plugin_of(const Workload& workload);

/// Changes with the plugins' source.
const std::string& plugin_digest();

/// The library, compiled now unless the cache has it.
Expected<fs::path> build_plugin(const std::string& name, const BuiltEnvironment& built,
                                const fs::path& scratch, Progress& progress);

}  // namespace membisect
