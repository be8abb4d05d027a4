// libc's functions that ask about a path, or tell one.

#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdlib>

#include "harness/injected/probe/files/hook.hpp"
#include "harness/injected/probe/files/input_hook.hpp"
#include "harness/injected/probe/files/status.hpp"

namespace membisect::probe {
namespace {

/// For a system call whose first argument is the path.
template <typename... Rest>
long ask(long number, Links links, const char* path, Rest... rest) {
  return with_errno(
      ask_about(AT_FDCWD, path, links, [&](int, const char* name) { return kernel(number, name, rest...); }));
}

/// In the caller's buffer or, without one, on the heap.
char* hand_over(long failed, const Path& path, char* buffer, std::size_t capacity) {
  if (with_errno(failed) < 0) return nullptr;
  const std::size_t size = strlen(path.data()) + 1;
  if (buffer == nullptr && capacity == 0) capacity = size;
  if (size > capacity) return errno = capacity == 0 ? EINVAL : ERANGE, nullptr;
  if (buffer == nullptr) buffer = static_cast<char*>(malloc(capacity));
  return buffer == nullptr ? nullptr : static_cast<char*>(memcpy(buffer, path.data(), size));
}

}  // namespace

// A result is given as a long throughout. A caller that expects an int reads the same register.

MEMBISECT_HOOK(long, fstatat, int folder, const char* path, struct stat* status, int flags) {
  return with_errno(file_status(folder, path, status, flags));
}
MEMBISECT_HOOK(long, stat, const char* path, struct stat* status) {
  return with_errno(file_status(AT_FDCWD, path, status, 0));
}
MEMBISECT_HOOK(long, lstat, const char* path, struct stat* status) {
  return with_errno(file_status(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW));
}
MEMBISECT_ALIAS(fstatat64, fstatat);
MEMBISECT_ALIAS(stat64, stat);
MEMBISECT_ALIAS(lstat64, lstat);

// Programs that were built against glibc 2.32 or earlier call these.
MEMBISECT_HOOK(long, __fxstatat, int /*version*/, int folder, const char* path, struct stat* status,
               int flags) {
  return with_errno(file_status(folder, path, status, flags));
}
MEMBISECT_HOOK(long, __xstat, int /*version*/, const char* path, struct stat* status) {
  return with_errno(file_status(AT_FDCWD, path, status, 0));
}
MEMBISECT_HOOK(long, __lxstat, int /*version*/, const char* path, struct stat* status) {
  return with_errno(file_status(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW));
}
MEMBISECT_ALIAS(__fxstatat64, __fxstatat);
MEMBISECT_ALIAS(__xstat64, __xstat);
MEMBISECT_ALIAS(__lxstat64, __lxstat);

MEMBISECT_HOOK(long, statx, int folder, const char* path, int flags, unsigned mask, void* status) {
  return with_errno(extended_status(folder, path, flags, mask, status));
}

MEMBISECT_HOOK(long, faccessat, int folder, const char* path, int access, int flags) {
  return with_errno(file_access(folder, path, access, flags));
}
MEMBISECT_HOOK(long, access, const char* path, int access) {
  return with_errno(file_access(AT_FDCWD, path, access, 0));
}
MEMBISECT_ALIAS(eaccess, access);
MEMBISECT_ALIAS(euidaccess, access);

MEMBISECT_HOOK(long, readlinkat, int folder, const char* path, char* target, std::size_t capacity) {
  return with_errno(link_target(folder, path, target, capacity));
}
MEMBISECT_HOOK(long, readlink, const char* path, char* target, std::size_t capacity) {
  return with_errno(link_target(AT_FDCWD, path, target, capacity));
}
MEMBISECT_ALIAS(__readlinkat_chk, readlinkat);
MEMBISECT_ALIAS(__readlink_chk, readlink);

MEMBISECT_HOOK(long, statfs, const char* path, void* status) {
  return ask(SYS_statfs, Links::followed, path, status);
}
MEMBISECT_ALIAS(statfs64, statfs);

MEMBISECT_HOOK(long, statvfs, const char* path, struct statvfs* status) {
  static std::atomic<int (*)(const char*, struct statvfs*)> next;
  return with_errno(ask_about(AT_FDCWD, path, Links::followed, [&](int, const char* name) {
    if (next_function(next, "statvfs64")(name, status) != 0) return -errno;
    if (is_isolated()) status->f_flag &= ~static_cast<unsigned long>(ST_RDONLY);
    return 0;
  }));
}
MEMBISECT_ALIAS(statvfs64, statvfs);

MEMBISECT_HOOK(long, getxattr, const char* path, const char* name, void* value, std::size_t size) {
  return ask(SYS_getxattr, Links::followed, path, name, value, size);
}
MEMBISECT_HOOK(long, lgetxattr, const char* path, const char* name, void* value, std::size_t size) {
  return ask(SYS_lgetxattr, Links::not_followed, path, name, value, size);
}
MEMBISECT_HOOK(long, listxattr, const char* path, char* names, std::size_t size) {
  return ask(SYS_listxattr, Links::followed, path, names, size);
}
MEMBISECT_HOOK(long, llistxattr, const char* path, char* names, std::size_t size) {
  return ask(SYS_llistxattr, Links::not_followed, path, names, size);
}

MEMBISECT_HOOK(long, inotify_add_watch, int watcher, const char* path, unsigned events) {
  return with_errno(ask_about(AT_FDCWD, path, Links::followed, [&](int, const char* name) {
    return kernel(SYS_inotify_add_watch, watcher, name, events);
  }));
}

MEMBISECT_HOOK(long, chdir, const char* path) { return ask(SYS_chdir, Links::followed, path); }

MEMBISECT_HOOK(char*, getcwd, char* buffer, std::size_t capacity) {
  Path path;
  const long size = kernel(SYS_getcwd, path.data(), path.size());
  if (size > 0) strip_copies(path);
  return hand_over(size > 0 && path[0] != '/' ? -ENOENT : size, path, buffer, capacity);
}
MEMBISECT_ALIAS(__getcwd_chk, getcwd);
MEMBISECT_HOOK(char*, get_current_dir_name) { return hook_getcwd(nullptr, 0); }

MEMBISECT_HOOK(char*, realpath, const char* path, char* resolved) {
  note_input(InputKind::sought, AT_FDCWD, path);
  Entry entry;
  long failed = path == nullptr ? -EINVAL : look_up(AT_FDCWD, path, Links::followed, entry);
  if (failed == 0 && !entry.exists()) {
    failed = -ENOENT;
    // Callers count on glibc's leaving the part that it found.
    if (resolved != nullptr) hand_over(0, entry.path, resolved, PATH_MAX);
  }
  return hand_over(failed, entry.path, resolved, resolved == nullptr ? 0 : PATH_MAX);
}
MEMBISECT_ALIAS(__realpath_chk, realpath);
MEMBISECT_HOOK(char*, canonicalize_file_name, const char* path) { return hook_realpath(path, nullptr); }

}  // namespace membisect::probe
