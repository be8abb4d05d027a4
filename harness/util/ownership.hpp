#pragma once

#include <vector>

#include "harness/util/files.hpp"

// The cache may be a folder that holds the user's own things. These tell them from what membisect made.

namespace membisect {

/// Whether the name is that many hexadecimal digits, as a digest or a random name is.
bool is_hex_name(std::string_view name, std::size_t length);

/// Whether anything has that path, if only a link that leads nowhere.
bool is_taken(const fs::path& path);

/// A link is neither.
bool is_real_file(const fs::path& path);
bool is_real_folder(const fs::path& path);

/// None when the folder cannot be read.
std::vector<fs::path> children_of(const fs::path& folder);

/// Removes the child named `proof` last, so that what a kill leaves can still be told for membisect's.
void remove_own_folder(const fs::path& folder, const std::string& proof);

}  // namespace membisect
