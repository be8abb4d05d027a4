#pragma once

#include "harness/util/files.hpp"
#include "model/environment.hpp"

namespace membisect {

// A trial's inputs are the paths that it read, listed or looked for. Each has a stamp, which says how the
// trial depended on it and in what state it was. A relative path is in the working folder.

struct Inputs {
  /// From a path to the letter of its InputKind. A capital marks one that may change while a search goes on.
  StringMap kinds;
  bool is_whole = true;  // else there were too many to list, and the trial is never reused
};

/// An input that changed after `started` never matches again.
StringMap stamp_inputs(const Inputs& inputs, const fs::path& folder, fs::file_time_type started);

/// The first input that is no longer as it was stamped, or nothing.
std::string changed_input(const StringMap& stamps, const fs::path& folder);

/// The stamp that the same input would get now.
std::string stamp_again(const fs::path& path, const std::string& stamp, const fs::path& folder);

/// Whether trials with these two stamps of one path cannot be compared with each other.
bool are_in_conflict(const std::string& stamp, const std::string& other);

}  // namespace membisect
