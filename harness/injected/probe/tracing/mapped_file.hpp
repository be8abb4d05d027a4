#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "harness/injected/probe/files/kernel.hpp"

namespace membisect::probe {

/// A file's bytes, read unseen by the probe's hooks and without allocating. Empty if it cannot be read.
class MappedFile {
 public:
  explicit MappedFile(const char* path) {
    const long file = kernel(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    const long size = kernel(SYS_lseek, file, 0, SEEK_END);
    const long start = size > 0 ? syscall(SYS_mmap, nullptr, size, PROT_READ, MAP_PRIVATE, file, 0) : -1;
    kernel(SYS_close, file);
    if (start == -1) return;
    start_ = reinterpret_cast<const char*>(start);  // NOLINT(performance-no-int-to-ptr)
    size_ = static_cast<std::size_t>(size);
  }
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() {
    if (size_ > 0) syscall(SYS_munmap, start_, size_);
  }

  [[nodiscard]] const char* begin() const { return start_; }
  [[nodiscard]] const char* end() const { return start_ + size_; }

  /// Null unless `count` of them lie inside the file.
  template <typename T>
  [[nodiscard]] const T* at(std::size_t offset, std::size_t count = 1) const {
    const bool fits = offset < size_ && count <= (size_ - offset) / sizeof(T);
    return fits ? reinterpret_cast<const T*>(start_ + offset) : nullptr;
  }

 private:
  const char* start_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace membisect::probe
