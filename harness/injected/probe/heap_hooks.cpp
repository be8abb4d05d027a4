// Counts what is allocated through malloc and its relatives, and passes each call on to the next allocator.

#include <array>
#include <cerrno>
#include <cstring>

#include "harness/injected/probe/gauges.hpp"
#include "harness/injected/probe/heap_size.hpp"
#include "harness/injected/probe/interpose.hpp"
#include "harness/injected/probe/sampler.hpp"
#include "harness/injected/probe/tracing/allocation_table.hpp"

namespace membisect::probe {
namespace {

struct Allocator {
  void* (*malloc)(std::size_t);
  void* (*calloc)(std::size_t, std::size_t);
  void* (*realloc)(void*, std::size_t);
  void* (*memalign)(std::size_t, std::size_t);
  void* (*aligned_alloc)(std::size_t, std::size_t);
  void* (*valloc)(std::size_t);
  int (*posix_memalign)(void**, std::size_t, std::size_t);
  std::size_t (*usable_size)(void*);
  void (*free)(void*);
};

Allocator next;
bool looking_up = false;

// dlsym may allocate before the next allocator is known. Those few blocks come from here and are never freed.
alignas(16) std::array<char, 4096> early_memory;
std::size_t early_used = 0;

void* allocate_early(std::size_t size) {
  const std::size_t rounded = (size + 15) & ~std::size_t{15};
  if (rounded > early_memory.size() - early_used) return nullptr;
  early_used += rounded;
  return early_memory.data() + early_used - rounded;
}

bool is_early(const void* block) {
  return block >= early_memory.data() && block < early_memory.data() + early_memory.size();
}

/// False during the look-up itself, which happens before the process has a second thread.
bool ready() {
  if (next.free != nullptr) [[likely]]
    return true;
  if (looking_up) return false;
  looking_up = true;
  find_symbol(next.malloc, RTLD_NEXT, "malloc");
  find_symbol(next.calloc, RTLD_NEXT, "calloc");
  find_symbol(next.realloc, RTLD_NEXT, "realloc");
  find_symbol(next.memalign, RTLD_NEXT, "memalign");
  find_symbol(next.aligned_alloc, RTLD_NEXT, "aligned_alloc");
  find_symbol(next.valloc, RTLD_NEXT, "valloc");
  find_symbol(next.posix_memalign, RTLD_NEXT, "posix_memalign");
  find_symbol(next.usable_size, RTLD_NEXT, "malloc_usable_size");
  start_sizing_heap(reinterpret_cast<void*>(next.malloc));
  return find_symbol(next.free, RTLD_NEXT, "free");
}

// A large block is rounded up to pages or not, by a threshold that glibc moves as it runs. Counting the
// requested size keeps that out of the figures. Small blocks count at their usable size, which needs no
// table.
constexpr std::size_t large_block = 64 << 10;

void* count(void* block, std::size_t requested) {
  if (block == nullptr) [[unlikely]] {
    if (requested != 0) note_refusal(requested);
    return nullptr;
  }
  std::size_t size = next.usable_size(block);
  if (size >= large_block) {
    count_own_mapping(block, static_cast<std::int64_t>(size));
    if (requested != 0 && gauges.large_blocks.put(block, requested)) size = requested;
  }
  table.track(AllocatorKind::heap, block, size);
  if (gauges.heap.add(static_cast<std::int64_t>(size)) && !allocating_tensor) sample_if_due();
  return block;
}

std::size_t discount(void* block) {
  std::size_t size = next.usable_size(block);
  if (size >= large_block) {
    count_own_mapping(block, -static_cast<std::int64_t>(size));
    if (const std::size_t requested = gauges.large_blocks.take(block)) size = requested;
  }
  table.forget(AllocatorKind::heap, block);
  gauges.heap.add(-static_cast<std::int64_t>(size));
  return size;
}

}  // namespace

MEMBISECT_EXPORT void* malloc(std::size_t size) noexcept {
  return ready() ? count(next.malloc(size), size) : allocate_early(size);
}

MEMBISECT_EXPORT void* calloc(std::size_t items, std::size_t size) noexcept {
  return ready() ? count(next.calloc(items, size), items * size) : allocate_early(items * size);
}

MEMBISECT_EXPORT void free(void* block) noexcept {
  if (block == nullptr || is_early(block) || !ready()) return;
  discount(block);
  next.free(block);
}

MEMBISECT_EXPORT void* realloc(void* block, std::size_t size) noexcept {
  if (block == nullptr) return malloc(size);
  if (is_early(block)) {
    const auto left =
        static_cast<std::size_t>(early_memory.data() + early_memory.size() - static_cast<char*>(block));
    void* moved = malloc(size);
    if (moved != nullptr) std::memcpy(moved, block, size < left ? size : left);
    return moved;
  }
  if (!ready()) return nullptr;
  // First, because another thread may be given the old address as soon as realloc returns.
  const std::size_t old_size = discount(block);
  void* moved = next.realloc(block, size);
  if (moved == nullptr && size != 0) count(block, old_size);
  return count(moved, size);
}

MEMBISECT_EXPORT void* memalign(std::size_t alignment, std::size_t size) noexcept {
  return ready() ? count(next.memalign(alignment, size), size) : nullptr;
}

MEMBISECT_EXPORT void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  return ready() ? count(next.aligned_alloc(alignment, size), size) : nullptr;
}

MEMBISECT_EXPORT void* valloc(std::size_t size) noexcept {
  return ready() ? count(next.valloc(size), size) : nullptr;
}

MEMBISECT_EXPORT int posix_memalign(void** block, std::size_t alignment, std::size_t size) noexcept {
  if (!ready()) return ENOMEM;
  const int error = next.posix_memalign(block, alignment, size);
  if (error == 0 || error == ENOMEM) count(error == 0 ? *block : nullptr, size);
  return error;
}

}  // namespace membisect::probe
