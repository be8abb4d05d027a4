#pragma once

#include <string>
#include <vector>

#include "harness/config/config_file.hpp"
#include "model/environment.hpp"

namespace membisect {

/// The command after `--`, else the workload or the file of that name, else the configuration's only or
/// default one. A recording has no command yet.
Workload choose_workload(const std::vector<std::string>& command, const std::string& name,
                         const Config& config);

/// The command with each `{NAME}` replaced by that `var.NAME`. Other braces are left alone.
std::vector<std::string> expand_command(const std::vector<std::string>& command, const Settings& vars);

/// Refuses, before anything is installed, a workload that could not start in that environment.
void check_workload(const Workload& workload, const EnvSpec& spec);

/// What a command can name in braces: the variables, and `gpus`.
Settings placeholders(Settings vars, const Settings& gpu);

}  // namespace membisect
