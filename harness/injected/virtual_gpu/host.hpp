#pragma once

// The machine around the GPUs. host.cpp makes it an ideal one, and the tests' driver an awkward one.

#include <cstddef>

#include "harness/injected/virtual_gpu/shared_state.hpp"

namespace membisect::virtual_gpu {

/// Where the trial's processes meet, or null.
const char* state_folder();

/// Null when there are no GPUs.
SharedState* map_state();

/// The GPU that CUDA numbers so, before CUDA_VISIBLE_DEVICES chooses among them.
int gpu_numbered(int number);

const char* product_of(int gpu);

/// What each process's context takes, and what processes outside the trial hold.
std::int64_t context_bytes();
std::int64_t foreign_bytes(int gpu);

void* map_pinned(std::size_t bytes);
void unmap_pinned(void* start, std::size_t bytes);

}  // namespace membisect::virtual_gpu
