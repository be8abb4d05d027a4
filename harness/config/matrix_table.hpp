#pragma once

#include "harness/config/config_file.hpp"
#include "harness/config/toml_reader.hpp"

namespace membisect {

MatrixTable read_matrix(const TomlReader& reader, const toml::table& entries);

}  // namespace membisect
