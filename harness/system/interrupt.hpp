#pragma once

namespace membisect {

/// Turns SIGINT, SIGTERM and SIGHUP into a flag that long waits check.
void catch_interrupts();

bool is_interrupted();
void throw_if_interrupted();

}  // namespace membisect
