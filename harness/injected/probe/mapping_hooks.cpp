// Counts shared memory, which is how a DataLoader's workers hand over their batches.

#include <linux/magic.h>
#include <linux/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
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
  if ((flags & MAP_SHARED) == 0 || (protection & PROT_WRITE) == 0 || pinning_memory) return false;
  if ((flags & MAP_ANONYMOUS) != 0) return true;
  // /dev is in memory too, but a device's pages are not, except for those of /dev/zero.
  struct stat status {};
  if (syscall(SYS_fstat, file, &status) != 0) return false;
  if (!S_ISREG(status.st_mode)) return status.st_rdev == makedev(1, 5);
  struct statfs system {};
  return fstatfs(file, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

void forget_mapping(void* block) {
  gauges.shared.add(-static_cast<std::int64_t>(gauges.shared_blocks.take(block)));
  table.forget(AllocatorKind::shared, block);
  table.forget(AllocatorKind::mappings, block);
}

}  // namespace

// These go straight to the kernel: an allocator may call them before dlsym can run.

MEMBISECT_EXPORT void* mmap(void* address, std::size_t size, int protection, int flags, int file,
                            off_t offset) noexcept {
  const long result = syscall(SYS_mmap, address, size, protection, flags, file, offset);
  void* block = reinterpret_cast<void*>(result);  // NOLINT(performance-no-int-to-ptr)
  if (result == -1) return block;
  const int saved_errno = errno;
  const bool is_shared = is_shared_memory(protection, flags, file);
  // A range can be given back by mapping over it.
  if (is_shared || (flags & MAP_FIXED) != 0) forget_mapping(block);
  if (is_shared) {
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
  if (block != nullptr) forget_mapping(block);
  return static_cast<int>(syscall(SYS_munmap, block, size));
}

}  // namespace membisect::probe
