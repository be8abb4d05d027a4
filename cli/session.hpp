#pragma once

#include "cli/arguments.hpp"
#include "harness/config/config_file.hpp"
#include "harness/runner/bench.hpp"

namespace membisect {

// What the subcommands share.

Config load_config(const Arguments& arguments);

Workload workload_of(const Arguments& arguments, const Config& config);

Resources resources_of(const Arguments& arguments, const Config& config);

/// Parses an ENV and checks that the workload can start in it. `place` names the argument.
EnvSpec checked_env(const std::string& text, const std::string& place, const Config& config,
                    const Workload& workload);

/// Prints a stored result, as JSON or as text.
void show(const StoredResult& result, const Arguments& arguments);

void print(const std::string& text);

}  // namespace membisect
