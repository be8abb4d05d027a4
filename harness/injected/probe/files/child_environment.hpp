#pragma once

#include "harness/injected/probe/files/kernel.hpp"

namespace membisect::probe {

/// Calls `start` with those variables and whatever they lack of membisect's, so that a child that is given a
/// clean environment is still part of the trial.
long with_own_variables(char* const* variables, Callback<char* const*> start);

/// Remembers membisect's variables as they are now, since the program may clear them.
void remember_own_variables();

}  // namespace membisect::probe
