#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstring>

#include "harness/injected/probe/files/view.hpp"

namespace membisect::probe {

// Code in this folder returns what the kernel does: a negative number is an errno. It allocates nothing
// unless it says so, as it also runs in signal handlers and between vfork and exec.

using Path = std::array<char, PATH_MAX>;

/// By instruction, because the probe replaces libc's `syscall`. The sixth word is cleared, so that no later
/// call has the probe's mark by chance.
inline long plain_system_call(long number, const std::array<long, 6>& words) {
#if defined(__x86_64__)
  register long fourth __asm__("r10") = words[3];
  register long fifth __asm__("r8") = words[4];
  register long sixth __asm__("r9") = words[5];
  __asm__ volatile("syscall; xor %%r9, %%r9"
                   : "+a"(number), "+r"(sixth)
                   : "D"(words[0]), "S"(words[1]), "d"(words[2]), "r"(fourth), "r"(fifth)
                   : "rcx", "r11", "memory");
  return number;
#else
  register long call __asm__("x8") = number;
  register long first __asm__("x0") = words[0];
  register long second __asm__("x1") = words[1];
  register long third __asm__("x2") = words[2];
  register long fourth __asm__("x3") = words[3];
  register long fifth __asm__("x4") = words[4];
  register long sixth __asm__("x5") = words[5];
  __asm__ volatile("svc 0; mov x5, xzr"
                   : "+r"(first), "+r"(sixth)
                   : "r"(call), "r"(second), "r"(third), "r"(fourth), "r"(fifth)
                   : "memory");
  return first;
#endif
}

/// A system call that the write guard lets through.
template <typename... Arguments>
long kernel(long number, Arguments... arguments) {
  static_assert(sizeof...(arguments) < 6);
  // NOLINTNEXTLINE(modernize-avoid-c-style-cast): no other cast takes both numbers and pointers
  std::array<long, 6> words{(long)arguments...};
  words[5] = probe_call_mark;
  return plain_system_call(number, words);
}

/// Turns the kernel's answer into libc's.
inline long with_errno(long result) {
  if (result >= 0 || result < -4095) return result;
  errno = static_cast<int>(-result);
  return -1;
}

inline long status_of(const char* path, struct stat& status) {
  return kernel(SYS_newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW);
}

inline long read_link(int folder, const char* path, Path& target) {
  const long size = kernel(SYS_readlinkat, folder, path, target.data(), target.size() - 1);
  target[size < 0 ? 0 : size] = '\0';
  return size;
}

/// Whether `path` is `folder` or lies below it.
inline bool is_within(const char* path, const char* folder) {
  const std::size_t length = strlen(folder);
  return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0' || length == 1);
}

/// False when the parts do not fit. `joined` may be the first.
inline bool join(Path& joined, const char* first, const char* second = "", const char* third = "") {
  const std::size_t start = strlen(first);
  const std::size_t middle = start + strlen(second);
  if (middle + strlen(third) >= joined.size()) return false;
  memmove(joined.data(), first, start);
  memcpy(joined.data() + start, second, middle - start);
  memcpy(joined.data() + middle, third, strlen(third) + 1);
  return true;
}

/// A function that is passed down and not kept.
template <typename... Arguments>
class Callback {
 public:
  template <typename Function>
  Callback(const Function& function)
      : function_(&function), call_([](const void* known, Arguments... arguments) -> long {
          return (*static_cast<const Function*>(known))(arguments...);
        }) {}

  long operator()(Arguments... arguments) const { return call_(function_, arguments...); }

 private:
  const void* function_;
  long (*call_)(const void*, Arguments...);
};

/// A system call that lacks only its folder's descriptor and its path.
using PathCall = Callback<int, const char*>;

}  // namespace membisect::probe
