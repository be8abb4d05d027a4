#pragma once

#include <span>

#include "harness/injected/probe/python/api.hpp"

namespace membisect::probe {

/// The functions through which the agent says what blocks are for.
std::span<Method> role_methods();

}  // namespace membisect::probe
