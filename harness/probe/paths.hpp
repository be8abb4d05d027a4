#pragma once

// The kernel's header has the flags without glibc's declarations of the functions that the probe defines.
#include <linux/fcntl.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstring>

namespace membisect::probe {

using Path = std::array<char, PATH_MAX>;

inline bool is_inside(const char* path, const char* folder) {
  const std::size_t length = strlen(folder);
  return strncmp(path, folder, length) == 0 && path[length] == '/';
}

/// `folder` is a descriptor or AT_FDCWD, as for openat.
inline bool make_absolute(int folder, const char* path, Path& absolute) {
  std::size_t length = 0;
  if (path[0] != '/') {
    std::array<char, 32> link{"/proc/self/cwd"};
    if (folder != AT_FDCWD) snprintf(link.data(), link.size(), "/proc/self/fd/%d", folder);
    const ssize_t size = readlink(link.data(), absolute.data(), absolute.size() - 2);
    if (size <= 0) return false;
    length = static_cast<std::size_t>(size);
    absolute[length++] = '/';
  }
  if (length + strlen(path) >= absolute.size()) return false;
  memcpy(absolute.data() + length, path, strlen(path) + 1);
  return true;
}

}  // namespace membisect::probe
