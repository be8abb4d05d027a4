#pragma once

namespace membisect::probe {

/// Records the version and the file of each of NVIDIA's libraries that this process has mapped.
void record_libraries();

}  // namespace membisect::probe
