#pragma once

#include "harness/environments/spec/config_file.hpp"

namespace membisect {

/// The ENV that a file describes, such as the output of pip freeze or a whole bug report.
EnvSpec env_in_file(const std::filesystem::path& file, const Config& config, const std::string& place);

}  // namespace membisect
