// Counts pinned memory, and lets a diagnostic run see device memory that is taken past PyTorch's allocator.

#include <cstring>

#include "harness/injected/probe/cuda/callers_library.hpp"
#include "harness/injected/probe/cuda/devices.hpp"
#include "harness/injected/probe/cuda/gpus.hpp"
#include "harness/injected/probe/python/loops.hpp"
#include "harness/injected/probe/sampler.hpp"
#include "harness/injected/probe/tracing/allocation_table.hpp"
#include "harness/injected/probe/tracing/external_memory.hpp"

namespace membisect::probe {
namespace {

constexpr int success = 0;
constexpr int out_of_memory = 2;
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

/// The driver maps pinned memory as shared, and it must not count as both.
template <typename... Arguments>
int forward_pinning(const void* caller, const char* symbol, Arguments... arguments) {
  pinning_memory = true;
  const int status = forward(caller, symbol, arguments...);
  pinning_memory = false;
  return status;
}

/// The file's name, without its folder.
const char* library_of(const void* caller) {
  Dl_info library{};
  if (dladdr(caller, &library) == 0) return "";
  const char* slash = strrchr(library.dli_fname, '/');
  return slash == nullptr ? library.dli_fname : slash + 1;
}

void note_direct_refusal(const void* caller, std::size_t size) {
  int device = 0;
  if (forward(caller, "cudaGetDevice", &device) != success) return;
  ask_about_gpus(Urgency::needed);
  note_refusal(size, device, Requester::other);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

MEMBISECT_EXPORT int cudaMalloc(void** block, std::size_t size) {
  const void* caller = __builtin_return_address(0);
  const int status = forward(caller, "cudaMalloc", block, size);
  const char* library = library_of(caller);
  if (strstr(library, "libc10_cuda") != nullptr) return status;
  if (status == out_of_memory) note_direct_refusal(caller, size);
  if (status != success) return status;
  if (table.follows(AllocatorKind::external)) {
    note_library(library);
    table.track(AllocatorKind::external, *block, size);
  }
  if (!is_in_loop()) {
    ask_about_gpus();
    sample_if_due();
  }
  return status;
}

MEMBISECT_EXPORT int cudaFree(void* block) {
  if (block != nullptr) table.forget(AllocatorKind::external, block);
  return forward(__builtin_return_address(0), "cudaFree", block);
}

MEMBISECT_EXPORT int cudaHostAlloc(void** block, std::size_t size, unsigned flags) {
  return pinned_if(forward_pinning(__builtin_return_address(0), "cudaHostAlloc", block, size, flags), block,
                   size);
}

MEMBISECT_EXPORT int cudaMallocHost(void** block, std::size_t size) {
  return pinned_if(forward_pinning(__builtin_return_address(0), "cudaMallocHost", block, size), block, size);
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
