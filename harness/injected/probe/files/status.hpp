#pragma once

#include "harness/injected/probe/files/lookup.hpp"

namespace membisect::probe {

// Questions about files, answered for the trial's view. Each is as the system call of the like name.

long file_status(int folder, const char* path, struct stat* status, int flags);
long extended_status(int folder, const char* path, int flags, unsigned mask, void* status);
long file_access(int folder, const char* path, int access, int flags);
long link_target(int folder, const char* path, char* target, std::size_t capacity);

/// Any other such call.
long ask_about(int folder, const char* path, Links links, PathCall call);

}  // namespace membisect::probe
