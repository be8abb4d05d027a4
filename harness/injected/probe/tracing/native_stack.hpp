#pragma once

#include <array>
#include <span>

namespace membisect::probe {

/// Return addresses, the innermost first. The unused ones are null.
using NativeStack = std::array<void*, 16>;

/// Loads the unwinder, which may not be done from inside an allocation.
void prepare_native_stacks();

NativeStack current_native_stack();

/// Writes "library!symbol" on a line for each frame between the probe and Python's interpreter loop.
void write_native_stack(const NativeStack& stack, std::span<char> text);

}  // namespace membisect::probe
