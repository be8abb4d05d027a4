#pragma once

#include "bisect/bisection.hpp"
#include "cli/arguments.hpp"
#include "harness/config/config_file.hpp"

namespace membisect {

/// The command that gets a result again: the one that was given, without where its output went.
std::vector<std::string> command_to_repeat(const Arguments& arguments, const Config& config);

/// The same for a bisect that the matrix has started with those options.
std::vector<std::string> command_to_repeat(Arguments arguments, const Config& config,
                                           const std::string& workload, const BisectOptions& options);

}  // namespace membisect
