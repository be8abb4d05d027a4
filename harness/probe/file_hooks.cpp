#include "harness/probe/file_hooks.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "harness/probe/interpose.hpp"
#include "harness/probe/paths.hpp"
#include "harness/probe/series_file.hpp"
#include "harness/probe/write_guard.hpp"

namespace membisect::probe {
namespace {

const char* view = nullptr;  // the working folder as the program sees it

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

bool before_open(int folder, const char* path, int flags) {
  if (view == nullptr || path == nullptr) return true;
  const int saved_errno = errno;
  if ((flags & O_ACCMODE) != O_WRONLY && (flags & O_TRUNC) == 0) note_read(folder, path);
  errno = saved_errno;
  return (flags & O_ACCMODE) == O_RDONLY ||
         may_write(folder, path, (flags & O_TRUNC) != 0 ? Content::dropped : Content::kept);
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
  view = setting("MEMBISECT_VIEW");
  start_guarding(view, setting("MEMBISECT_LINKED_FOLDER"));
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

MEMBISECT_EXPORT void* opendir(const char* path) {
  static std::atomic<void* (*)(const char*)> next;
  before_open(AT_FDCWD, path, O_RDONLY);
  return next_function(next, "opendir")(path);
}

MEMBISECT_EXPORT int unlinkat(int folder, const char* path, int flags) noexcept {
  return may_replace(folder, path) ? static_cast<int>(syscall(SYS_unlinkat, folder, path, flags)) : -1;
}
MEMBISECT_EXPORT int unlink(const char* path) noexcept { return unlinkat(AT_FDCWD, path, 0); }

MEMBISECT_EXPORT int renameat(int from_folder, const char* from, int to_folder, const char* to) noexcept {
  static std::atomic<int (*)(int, const char*, int, const char*)> next;
  if (!may_replace(from_folder, from) || !may_replace(to_folder, to)) return -1;
  return next_function(next, "renameat")(from_folder, from, to_folder, to);
}
MEMBISECT_EXPORT int rename(const char* from, const char* to) noexcept {
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

}  // namespace membisect::probe
