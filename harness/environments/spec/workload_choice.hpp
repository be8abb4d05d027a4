#pragma once

#include <string>
#include <vector>

#include "harness/environments/spec/config_file.hpp"
#include "model/command.hpp"

namespace membisect {

/// The command after `--`, else the workload or the file of that name, else the configuration's only or
/// default one. A recording has no command yet.
Workload choose_workload(const std::vector<std::string>& command, const std::string& name,
                         const Config& config);

/// Refuses, before anything is installed, a workload that could not start in that environment.
void check_workload(const Workload& workload, const EnvSpec& spec);

}  // namespace membisect
