#pragma once

#include "model/results.hpp"

namespace membisect {

enum class Network : std::uint8_t { tried, untouched };

/// Tries each thing that trials need here. It installs nothing, and fails for nothing that is missing.
std::vector<Check> check_this_machine(Network network);

}  // namespace membisect
