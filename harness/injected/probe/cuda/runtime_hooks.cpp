// Counts pinned memory, and lets a diagnostic run see device memory that is taken past PyTorch's allocator.

#include <cstring>

#include "harness/injected/probe/cuda/callers_library.hpp"
#include "harness/injected/probe/cuda/devices.hpp"
#include "harness/injected/probe/tracing/allocation_table.hpp"

namespace membisect::probe {
namespace {

constexpr int success = 0;
constexpr int symbol_not_found = 302;  // cudaErrorSharedObjectSymbolNotFound

template <typename... Arguments>
int forward(const void* caller, const char* symbol, Arguments... arguments) {
  const auto real = meant_by<int (*)(Arguments...)>(caller, symbol, runtime_libraries);
  return real == nullptr ? symbol_not_found : real(arguments...);
}

int pinned_if(int status, void* const* block, std::size_t size) {
  if (status != success || *block == nullptr || !devices.pinned_blocks.put(*block, size)) return status;
  devices.pinned.add(static_cast<std::int64_t>(size));
  devices.any_in_use = true;
  table.track(AllocatorKind::pinned, *block, size);
  return status;
}

void* unpinned(void* block) {
  if (block == nullptr) return block;
  devices.pinned.add(-static_cast<std::int64_t>(devices.pinned_blocks.take(block)));
  table.forget(AllocatorKind::pinned, block);
  return block;
}

bool is_caching_allocator(const void* caller) {
  Dl_info library{};
  return dladdr(caller, &library) != 0 && strstr(library.dli_fname, "libc10_cuda") != nullptr;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

MEMBISECT_EXPORT int cudaMalloc(void** block, std::size_t size) {
  const void* caller = __builtin_return_address(0);
  const int status = forward(caller, "cudaMalloc", block, size);
  if (status == success && table.follows(AllocatorKind::external) && !is_caching_allocator(caller))
    table.track(AllocatorKind::external, *block, size);
  return status;
}

MEMBISECT_EXPORT int cudaFree(void* block) {
  if (block != nullptr) table.forget(AllocatorKind::external, block);
  return forward(__builtin_return_address(0), "cudaFree", block);
}

MEMBISECT_EXPORT int cudaHostAlloc(void** block, std::size_t size, unsigned flags) {
  return pinned_if(forward(__builtin_return_address(0), "cudaHostAlloc", block, size, flags), block, size);
}

MEMBISECT_EXPORT int cudaMallocHost(void** block, std::size_t size) {
  return pinned_if(forward(__builtin_return_address(0), "cudaMallocHost", block, size), block, size);
}

MEMBISECT_EXPORT int cudaHostRegister(void* block, std::size_t size, unsigned flags) {
  return pinned_if(forward(__builtin_return_address(0), "cudaHostRegister", block, size, flags), &block,
                   size);
}

MEMBISECT_EXPORT int cudaFreeHost(void* block) {
  return forward(__builtin_return_address(0), "cudaFreeHost", unpinned(block));
}

MEMBISECT_EXPORT int cudaHostUnregister(void* block) {
  return forward(__builtin_return_address(0), "cudaHostUnregister", unpinned(block));
}

// NOLINTEND(readability-identifier-naming)

}  // namespace membisect::probe
