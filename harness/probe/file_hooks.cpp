#include "harness/probe/file_hooks.hpp"

// The kernel's header has the flags without glibc's declarations of the functions defined here.
#include <linux/fcntl.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "harness/probe/interpose.hpp"
#include "harness/probe/series_file.hpp"

namespace membisect::probe {
namespace {

using Path = std::array<char, PATH_MAX>;

const char* view = nullptr;           // the working folder as the program sees it
const char* linked_folder = nullptr;  // the real one, when the view holds links into it

bool is_inside(const char* path, const char* folder) {
  const std::size_t length = strlen(folder);
  return strncmp(path, folder, length) == 0 && path[length] == '/';
}

bool make_absolute(int folder, const char* path, Path& absolute) {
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

/// Each path once, and only the first few thousand: a data set can have millions of files.
bool is_new(const char* path) {
  static std::array<std::atomic<std::uint64_t>, 8192> seen;
  static std::atomic<std::size_t> count{0};
  if (count >= seen.size() / 2) return false;
  std::uint64_t hash = 0xCBF29CE484222325ULL;
  for (; *path != '\0'; ++path) hash = (hash ^ static_cast<unsigned char>(*path)) * 0x100000001B3ULL;
  for (std::size_t index = hash % seen.size();; index = (index + 1) % seen.size()) {
    std::uint64_t found = 0;
    if (seen[index].compare_exchange_strong(found, hash)) return ++count > 0;
    if (found == hash) return false;
  }
}

void note_read(int folder, const char* path) {
  Path absolute;
  if (!make_absolute(folder, path, absolute) || !is_inside(absolute.data(), view)) return;
  const char* inside = absolute.data() + strlen(view) + 1;
  if (strstr(inside, "/site-packages/") != nullptr || strstr(inside, "__pycache__/") != nullptr) return;
  if (is_new(inside)) record("read", {}, {inside});
}

bool copy_file(const char* from, const char* to, int flags) {
  const auto source = static_cast<int>(syscall(SYS_openat, AT_FDCWD, from, O_RDONLY | O_CLOEXEC, 0));
  const auto copy = static_cast<int>(syscall(SYS_openat, AT_FDCWD, to, O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  ssize_t sent = 0;
  while ((flags & O_TRUNC) == 0 && (sent = sendfile(copy, source, nullptr, 1 << 30)) > 0) {
  }
  close(source);
  close(copy);
  return sent == 0;
}

/// Puts a file of the view's own in place of a link into the real folder. False when the write must not go
/// on.
bool detach_link(int folder, const char* path, int flags) {
  Path link;
  Path target{};
  if (!make_absolute(folder, path, link)) return true;
  // The view's links may be reached through the user's own.
  for (int hops = 0; hops < 40; ++hops) {
    const ssize_t size = readlink(link.data(), target.data(), target.size() - 1);
    if (size <= 0) return true;
    target[size] = '\0';
    if (is_inside(target.data(), linked_folder)) {
      return unlink(link.data()) == 0 && copy_file(target.data(), link.data(), flags);
    }
    char* name = target[0] == '/' ? link.data() : strrchr(link.data(), '/') + 1;
    if (name + size >= link.data() + link.size()) return true;
    memcpy(name, target.data(), size + 1);
  }
  return true;
}

bool before_open(int folder, const char* path, int flags) {
  if (view == nullptr || path == nullptr) return true;
  const int saved_errno = errno;
  if ((flags & O_ACCMODE) != O_WRONLY && (flags & (O_TRUNC | O_DIRECTORY)) == 0) note_read(folder, path);
  if ((flags & O_ACCMODE) != O_RDONLY && linked_folder != nullptr && !detach_link(folder, path, flags))
    return false;
  errno = saved_errno;
  return true;
}

template <typename Function>
Function next_function(std::atomic<Function>& known, const char* name) {
  Function function = known.load(std::memory_order_relaxed);
  if (function == nullptr && find_symbol(function, RTLD_NEXT, name))
    known.store(function, std::memory_order_relaxed);
  return function;
}

int open_at(int folder, const char* path, int flags, va_list rest) {
  static std::atomic<int (*)(int, const char*, int, ...)> next;
  const bool has_mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const unsigned mode = has_mode ? va_arg(rest, unsigned) : 0;
  return before_open(folder, path, flags) ? next_function(next, "openat64")(folder, path, flags, mode) : -1;
}

}  // namespace

void start_watching_files() {
  const auto setting = [](const char* name) {
    const char* value = getenv(name);
    return value == nullptr ? nullptr : strdup(value);
  };
  linked_folder = setting("MEMBISECT_LINKED_FOLDER");
  view = setting("MEMBISECT_VIEW");
}

// On 64-bit systems each of these and its *64 twin are one function.

MEMBISECT_EXPORT int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int file = open_at(AT_FDCWD, path, flags, rest);
  va_end(rest);
  return file;
}
MEMBISECT_EXPORT int open64(const char* path, int flags, ...) __attribute__((alias("open")));

MEMBISECT_EXPORT int openat(int folder, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int file = open_at(folder, path, flags, rest);
  va_end(rest);
  return file;
}
MEMBISECT_EXPORT int openat64(int folder, const char* path, int flags, ...) __attribute__((alias("openat")));

MEMBISECT_EXPORT int creat(const char* path, unsigned mode) {
  return open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}
MEMBISECT_EXPORT int creat64(const char* path, unsigned mode) __attribute__((alias("creat")));

MEMBISECT_EXPORT FILE* fopen(const char* path, const char* mode) {
  static std::atomic<FILE* (*)(const char*, const char*)> next;
  int flags = mode[0] == 'r' ? O_RDONLY : O_WRONLY;
  if (strchr(mode, '+') != nullptr) flags = O_RDWR;
  if (mode[0] == 'w') flags |= O_TRUNC;
  return before_open(AT_FDCWD, path, flags) ? next_function(next, "fopen64")(path, mode) : nullptr;
}
MEMBISECT_EXPORT FILE* fopen64(const char* path, const char* mode) { return fopen(path, mode); }

MEMBISECT_EXPORT int truncate(const char* path, off_t length) noexcept {
  return before_open(AT_FDCWD, path, O_WRONLY) ? static_cast<int>(syscall(SYS_truncate, path, length)) : -1;
}
MEMBISECT_EXPORT int truncate64(const char* path, off64_t length) noexcept { return truncate(path, length); }

}  // namespace membisect::probe
