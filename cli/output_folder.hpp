#pragma once

#include <set>

#include "harness/util/files.hpp"
#include "model/environment.hpp"

// A folder such as --out names may hold the user's files. A hidden record in it has the digest of each file
// that membisect wrote there, and only those are replaced or removed. Names are relative to the folder.

namespace membisect {

using FileNames = std::set<std::string>;

/// Absolute, and without a slash at its end.
fs::path output_path(const fs::path& folder);

/// What forbids writing files of those names, in words that name the path; nothing when all is clear.
/// A file that holds what `known` has for it is no obstacle, since it is left as it is.
std::optional<std::string> obstacle_to_output(const fs::path& folder, const FileNames& names,
                                              const StringMap& known = {});

/// Throws UsageError when there is an obstacle.
void check_output(const fs::path& folder, const FileNames& names, const StringMap& known = {});

/// Writes `files`, and removes those others among `outdated` that are membisect's. Throws UsageError, with
/// nothing changed, when there is an obstacle.
void write_output(const fs::path& folder, const StringMap& files, const FileNames& outdated = {});

/// The files in a folder that `write_output` wrote, without the record.
StringMap files_of_output(const fs::path& folder);

}  // namespace membisect
