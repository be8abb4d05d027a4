#pragma once

namespace membisect::probe {

/// Tells the sampler what Python's small objects take. False when the interpreter gives no such figure.
bool count_python_objects();

}  // namespace membisect::probe
