#pragma once

#include "harness/util/files.hpp"

namespace membisect {

/// A file that a person wrote, as UTF-8 with plain newlines. A byte-order mark is honoured, and bad bytes are
/// replaced.
Expected<std::string> read_text_file(const fs::path& path);

/// The same for a file that the user named. Throws UsageError when it cannot be read.
std::string read_users_text(const fs::path& path);

}  // namespace membisect
