#pragma once

#include "model/environment.hpp"

namespace membisect {

/// The command with each `{NAME}` replaced by that `var.NAME`. Other braces are left alone.
std::vector<std::string> expand_command(const std::vector<std::string>& command, const EnvVars& vars);

/// What a command can name in braces: the variables, and `gpus`.
EnvVars placeholders(EnvVars vars, const Point& gpu);

}  // namespace membisect
