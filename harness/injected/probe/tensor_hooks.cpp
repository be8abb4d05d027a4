// Counts the bytes of CPU tensors by standing in for c10::alloc_cpu and c10::free_cpu.

#include "harness/injected/probe/gauges.hpp"
#include "harness/injected/probe/interpose.hpp"
#include "harness/injected/probe/sampler.hpp"
#include "harness/injected/probe/tracing/allocation_table.hpp"

namespace membisect::probe {
namespace {

std::atomic<void* (*)(std::size_t)> real_alloc_cpu;
std::atomic<void (*)(void*)> real_free_cpu;

}  // namespace

MEMBISECT_EXPORT void* alloc_cpu(std::size_t size) __asm__("_ZN3c109alloc_cpuEm");
MEMBISECT_EXPORT void free_cpu(void* block) __asm__("_ZN3c108free_cpuEPv");

void* alloc_cpu(std::size_t size) {
  const auto allocate = real_c10(real_alloc_cpu, "_ZN3c109alloc_cpuEm");
  gauges.tensor_hook_hit.store(true, std::memory_order_relaxed);
  allocating_tensor = true;
  void* block = allocate(size);  // when it throws, note_refusal has reset the flag
  allocating_tensor = false;
  if (block == nullptr || !gauges.tensor_blocks.put(block, size)) return block;
  gauges.tensors.add(static_cast<std::int64_t>(size));
  table.track(AllocatorKind::tensors, block, size);
  if (size >= 32 << 10) sample_if_due();
  return block;
}

void free_cpu(void* block) {
  if (block != nullptr) {
    gauges.tensors.add(-static_cast<std::int64_t>(gauges.tensor_blocks.take(block)));
    table.forget(AllocatorKind::tensors, block);
  }
  real_c10(real_free_cpu, "_ZN3c108free_cpuEPv")(block);
}

}  // namespace membisect::probe
