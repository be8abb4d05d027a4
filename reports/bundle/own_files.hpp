#pragma once

#include <filesystem>
#include <optional>

#include "model/environment.hpp"

// Tells membisect's output by its content, where there is no record of it: an earlier release wrote it, or it
// was copied without its hidden files.

namespace membisect {

/// Whether a page, or a report of the matrix, with that file name has that content.
bool is_own_report(const std::string& name, const std::string& content);

/// Whether a bundle with that result.json has that file.
bool belongs_to_bundle(const std::string& name, const std::string& content, const std::string& result);

/// The files in a bundle's zip file; nothing when it is another archive, or has other files too.
std::optional<StringMap> bundle_in_zip(const std::filesystem::path& zip);

}  // namespace membisect
