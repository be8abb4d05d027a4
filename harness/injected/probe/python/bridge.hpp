#pragma once

namespace membisect::probe {

/// If this process is CPython 3.8 or later, arranges for the agent to start just before the program does.
void attach_to_python();

}  // namespace membisect::probe
