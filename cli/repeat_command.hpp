#pragma once

#include "bisect/driver/bisection.hpp"
#include "cli/options.hpp"
#include "harness/environments/spec/config_file.hpp"

namespace membisect {

/// The command that gets a result again: the one that was given, without where its output went.
std::vector<std::string> command_to_repeat(const TrialOptions& arguments, const Config& config,
                                           std::vector<std::string> words = {"membisect"});

/// The same for a bisect that the matrix has started with those options.
std::vector<std::string> command_to_repeat(TrialOptions arguments, const Config& config,
                                           const std::string& workload, const BisectOptions& options);

}  // namespace membisect
