#pragma once

namespace membisect::probe {

/// Tells the sampler what Python's small objects take. False when the interpreter gives no such figure.
bool count_python_objects();

/// For work outside any loop, whose small objects may never call malloc.
void sample_objects_if_due();

/// Has that called whenever Python needs room for more objects.
void watch_arenas();

}  // namespace membisect::probe
