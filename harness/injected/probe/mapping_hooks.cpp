// Counts shared memory, which is how a DataLoader's workers hand over their batches.

#include <linux/magic.h>
#include <linux/mman.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "harness/injected/probe/gauges.hpp"
#include "harness/injected/probe/interpose.hpp"
#include "harness/injected/probe/sampler.hpp"
#include "harness/injected/probe/tracing/allocation_table.hpp"

namespace membisect::probe {
namespace {

/// A data set that is mapped from a disk takes no memory that the kernel cannot have back.
bool is_shared_memory(int protection, int flags, int file) {
  if ((flags & MAP_SHARED) == 0 || (protection & PROT_WRITE) == 0) return false;
  struct statfs system {};
  return (flags & MAP_ANONYMOUS) != 0 || (fstatfs(file, &system) == 0 && system.f_type == TMPFS_MAGIC);
}

}  // namespace

// These go straight to the kernel: an allocator may call them before dlsym can run.

MEMBISECT_EXPORT void* mmap(void* address, std::size_t size, int protection, int flags, int file,
                            off_t offset) noexcept {
  const long result = syscall(SYS_mmap, address, size, protection, flags, file, offset);
  void* block = reinterpret_cast<void*>(result);  // NOLINT(performance-no-int-to-ptr)
  if (result == -1) return block;
  const int saved_errno = errno;
  if (is_shared_memory(protection, flags, file)) {
    gauges.shared.add(-static_cast<std::int64_t>(gauges.shared_blocks.take(block)));
    if (gauges.shared_blocks.put(block, size)) gauges.shared.add(static_cast<std::int64_t>(size));
    table.track(AllocatorKind::shared, block, size);
    sample_if_due();
  } else if ((flags & MAP_ANONYMOUS) != 0 && (protection & PROT_WRITE) != 0) {
    table.track(AllocatorKind::mappings, block, size);
  }
  errno = saved_errno;
  return block;
}
MEMBISECT_EXPORT void* mmap64(void* address, std::size_t size, int protection, int flags, int file,
                              off64_t offset) noexcept __attribute__((alias("mmap")));

MEMBISECT_EXPORT int munmap(void* block, std::size_t size) noexcept {
  if (block != nullptr) {
    gauges.shared.add(-static_cast<std::int64_t>(gauges.shared_blocks.take(block)));
    table.forget(AllocatorKind::shared, block);
    table.forget(AllocatorKind::mappings, block);
  }
  return static_cast<int>(syscall(SYS_munmap, block, size));
}

}  // namespace membisect::probe
