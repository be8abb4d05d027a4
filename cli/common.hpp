#pragma once

#include "cli/options.hpp"
#include "harness/environments/spec/config_file.hpp"
#include "harness/trials/harness.hpp"

namespace membisect {

// What the subcommands share.

Config load_config(const RunnerOptions& arguments);

Workload workload_of(const TrialOptions& arguments, const Config& config);

Resources resources_of(const RunnerOptions& arguments, const Config& config);

/// Parses an ENV and checks that the workload can start in it. `place` names the argument.
EnvSpec checked_env(const std::string& text, const std::string& place, const Config& config,
                    const Workload& workload);

/// Prints a stored result, as JSON or as text.
void show(const StoredResult& result, const OutputOptions& arguments);

void print(const std::string& text);

}  // namespace membisect
