#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace membisect {

/// Adds one line in the syntax of requirements.txt, following `-r FILE` from `folder`. What is added is
/// either a requirement or one of `--index-url URL`, `--extra-index-url URL` and `--find-links PLACE`.
void add_requirement(std::vector<std::string>& requirements, const std::string& line,
                     const std::filesystem::path& folder, const std::string& place);

}  // namespace membisect
