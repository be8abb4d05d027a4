#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace membisect {

/// A membisect.toml for the project in that folder. Without a command, its usual script is looked for.
std::string first_config_for(const std::filesystem::path& folder, std::vector<std::string> command);

}  // namespace membisect
