#pragma once

namespace membisect::probe {

// Gives lines to device memory outside PyTorch's allocator. NVIDIA's libraries take it through calls that
// cannot be hooked, so a diagnostic run looks at the GPU's use as each line ends.

/// Books what has changed on that device to the current line. Callers hold Python's lock.
void book_external_memory(int device);

/// The library behind a Python file that calls one of NVIDIA's, or null.
const char* library_behind(const char* path);

/// Records which library takes memory at the current line.
void note_library(const char* name);

}  // namespace membisect::probe
