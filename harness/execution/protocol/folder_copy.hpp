#pragma once

#include <vector>

#include "harness/util/files.hpp"

namespace membisect {

/// A repository or an environment: large, and not something that a workload writes to.
bool is_tooling(const fs::path& folder);

/// Points an argument such as --out=/work/project/runs at a copy of that folder.
void redirect(std::string& text, const std::string& folder, const std::string& copy);

/// Copies the small files of `folder` and links the others, at the same depth below `home`. The folders above
/// it are made of links, so that paths such as ../data still lead somewhere. Returns the copy.
fs::path copy_folder(const fs::path& folder, const fs::path& home, const std::vector<fs::path>& left_out);

}  // namespace membisect
