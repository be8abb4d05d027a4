#pragma once

#include "cli/options.hpp"
#include "harness/trials/harness.hpp"

namespace membisect {

/// Refuses an --out in or beside which a bundle would replace files of the user's.
void check_bundle_folder(const BundleOptions& arguments, const Workload& workload);

/// --out or the result's place in the state folder; another place there when a file has come in the way.
fs::path bundle_folder(const BundleOptions& arguments, const Store& store, std::int64_t id,
                       const Workload& workload, Progress& progress);

/// Writes the folder, and the zip file beside it.
void write_bundle(const fs::path& folder, const StringMap& files);

}  // namespace membisect
