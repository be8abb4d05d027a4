#pragma once

#include <vector>

#include "harness/util/files.hpp"
#include "model/units.hpp"

namespace membisect {

// A copy of the working folder on a host that does not share this machine's files. It is named by its
// manifest, and shares the files that have not changed with the copies before it.

/// The folder's entries with their sizes and times. `patterns` leave out those whose name or relative path
/// matches.
std::string manifest_of(const fs::path& folder, const std::vector<fs::path>& left_out,
                        const std::vector<std::string>& patterns);

/// Makes all of `snapshot` that needs no sending, and returns the paths of the files that are still lacking,
/// each ended by a null byte.
std::string complete_synced_folder(const fs::path& synced, const std::string& manifest);

/// The folders that are named as jobs and copies are, and have not changed for a week.
std::vector<fs::path> stale_folders_in(const fs::path& parent);

}  // namespace membisect
