#pragma once

#include "model/results.hpp"
#include "model/runner.hpp"

namespace membisect {

enum class Network : std::uint8_t { tried, untouched };

/// Tries each thing that trials need here. It installs nothing, and fails for nothing that is missing.
std::vector<Check> check_this_machine(Network network);

/// Asks each runner what it has. That sends it the worker runtime, and starts no job.
std::vector<Check> check_runners(const std::vector<Runner>& runners, Progress& progress);

}  // namespace membisect
