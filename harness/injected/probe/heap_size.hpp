#pragma once

#include <cstdint>

namespace membisect::probe {

// How much glibc's malloc has taken from the system, in use or not.

/// Does nothing when `next_malloc` is another allocator's.
void start_sizing_heap(const void* next_malloc);

/// Adds `bytes` if the block is one that glibc mapped by itself.
void count_own_mapping(const void* block, std::int64_t bytes);

/// -1 with another allocator. Callers take turns.
std::int64_t heap_size(std::int64_t now);

}  // namespace membisect::probe
