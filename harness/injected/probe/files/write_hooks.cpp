// libc's functions that open or change a file.

#include <sys/time.h>
#include <unistd.h>
#include <utime.h>

#include <cstdarg>

#include "harness/injected/probe/files/changes.hpp"
#include "harness/injected/probe/files/hook.hpp"
#include "harness/injected/probe/files/renaming.hpp"
#include "harness/injected/probe/files/status.hpp"

namespace membisect::probe {
namespace {

/// For a system call whose first argument is the path.
template <typename... Rest>
long change(long number, Links links, Change what, const char* path, Rest... rest) {
  return with_errno(change_file(AT_FDCWD, path, links, what,
                                [&](int, const char* name) { return kernel(number, name, rest...); }));
}

/// For one whose first two are a folder and the path.
template <typename... Rest>
long change_at(long number, Links links, Change what, int folder, const char* path, Rest... rest) {
  return with_errno(change_file(folder, path, links, what,
                                [&](int at, const char* name) { return kernel(number, at, name, rest...); }));
}

long change_times(const char* path, const timeval* times, int flags) {
  std::array<timespec, 2> exact{};
  for (std::size_t at = 0; times != nullptr && at < exact.size(); ++at)
    exact[at] = {times[at].tv_sec, 1000 * times[at].tv_usec};
  return change_at(SYS_utimensat, links_in(flags), Change::status, AT_FDCWD, path,
                   times == nullptr ? nullptr : exact.data(), flags);
}

long open_with(int folder, const char* path, int flags, va_list rest) {
  const bool has_mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  return with_errno(open_file(folder, path, flags, has_mode ? va_arg(rest, unsigned) : 0));
}

}  // namespace

MEMBISECT_HOOK(long, open, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const long file = open_with(AT_FDCWD, path, flags, rest);
  va_end(rest);
  return file;
}
MEMBISECT_ALIAS(open64, open);
MEMBISECT_ALIAS(__open_2, open);
MEMBISECT_ALIAS(__open64_2, open);

MEMBISECT_HOOK(long, openat, int folder, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const long file = open_with(folder, path, flags, rest);
  va_end(rest);
  return file;
}
MEMBISECT_ALIAS(openat64, openat);
MEMBISECT_ALIAS(__openat_2, openat);
MEMBISECT_ALIAS(__openat64_2, openat);

MEMBISECT_HOOK(long, creat, const char* path, mode_t mode) {
  return with_errno(open_file(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode));
}
MEMBISECT_ALIAS(creat64, creat);

MEMBISECT_HOOK(long, truncate, const char* path, off_t length) {
  return change(SYS_truncate, Links::followed, length == 0 ? Change::overwrite : Change::write, path, length);
}
MEMBISECT_ALIAS(truncate64, truncate);

MEMBISECT_HOOK(long, mkdirat, int folder, const char* path, mode_t mode) {
  return with_errno(make_folder(folder, path, mode));
}
MEMBISECT_HOOK(long, mkdir, const char* path, mode_t mode) { return hook_mkdirat(AT_FDCWD, path, mode); }

MEMBISECT_HOOK(long, mknodat, int folder, const char* path, mode_t mode, dev_t device) {
  return change_at(SYS_mknodat, Links::not_followed, Change::make, folder, path, mode, device);
}
MEMBISECT_HOOK(long, mknod, const char* path, mode_t mode, dev_t device) {
  return hook_mknodat(AT_FDCWD, path, mode, device);
}
MEMBISECT_HOOK(long, __xmknod, int /*version*/, const char* path, mode_t mode, const dev_t* device) {
  return hook_mknodat(AT_FDCWD, path, mode, *device);
}
MEMBISECT_HOOK(long, mkfifoat, int folder, const char* path, mode_t mode) {
  return hook_mknodat(folder, path, mode | S_IFIFO, 0);
}
MEMBISECT_HOOK(long, mkfifo, const char* path, mode_t mode) { return hook_mkfifoat(AT_FDCWD, path, mode); }

MEMBISECT_HOOK(long, symlinkat, const char* target, int folder, const char* path) {
  return with_errno(
      change_file(folder, path, Links::not_followed, Change::make,
                  [&](int at, const char* name) { return kernel(SYS_symlinkat, target, at, name); }));
}
MEMBISECT_HOOK(long, symlink, const char* target, const char* path) {
  return hook_symlinkat(target, AT_FDCWD, path);
}

MEMBISECT_HOOK(long, linkat, int from_folder, const char* from, int to_folder, const char* to, int flags) {
  return with_errno(link_file(from_folder, from, to_folder, to, flags));
}
MEMBISECT_HOOK(long, link, const char* from, const char* to) {
  return hook_linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}

MEMBISECT_HOOK(long, unlinkat, int folder, const char* path, int flags) {
  return with_errno(remove_file(folder, path, flags));
}
MEMBISECT_HOOK(long, unlink, const char* path) { return hook_unlinkat(AT_FDCWD, path, 0); }
MEMBISECT_HOOK(long, rmdir, const char* path) { return hook_unlinkat(AT_FDCWD, path, AT_REMOVEDIR); }
MEMBISECT_HOOK(long, remove, const char* path) {
  const long result = remove_file(AT_FDCWD, path, 0);
  return with_errno(result == -EISDIR ? remove_file(AT_FDCWD, path, AT_REMOVEDIR) : result);
}

MEMBISECT_HOOK(long, renameat2, int from_folder, const char* from, int to_folder, const char* to,
               unsigned flags) {
  return with_errno(rename_file(from_folder, from, to_folder, to, flags));
}
MEMBISECT_HOOK(long, renameat, int from_folder, const char* from, int to_folder, const char* to) {
  return hook_renameat2(from_folder, from, to_folder, to, 0);
}
MEMBISECT_HOOK(long, rename, const char* from, const char* to) {
  return hook_renameat2(AT_FDCWD, from, AT_FDCWD, to, 0);
}

MEMBISECT_HOOK(long, fchmodat, int folder, const char* path, mode_t mode, int flags) {
  struct stat status {};
  if (links_in(flags) == Links::not_followed &&
      file_status(folder, path, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode))
    return with_errno(-EOPNOTSUPP);
  return change_at(SYS_fchmodat, Links::followed, Change::status, folder, path, mode);
}
MEMBISECT_HOOK(long, chmod, const char* path, mode_t mode) { return hook_fchmodat(AT_FDCWD, path, mode, 0); }
MEMBISECT_HOOK(long, lchmod, const char* path, mode_t mode) {
  return hook_fchmodat(AT_FDCWD, path, mode, AT_SYMLINK_NOFOLLOW);
}
MEMBISECT_HOOK(long, fchmod, int file, mode_t mode) {
  return with_errno(change_open_file(
      file, [&] { return kernel(SYS_fchmod, file, mode); },
      [&](int at, const char* name) { return kernel(SYS_fchmodat, at, name, mode); }));
}

MEMBISECT_HOOK(long, fchown, int file, uid_t owner, gid_t group) {
  return with_errno(change_open_file(
      file, [&] { return kernel(SYS_fchown, file, owner, group); },
      [&](int at, const char* name) { return kernel(SYS_fchownat, at, name, owner, group, 0); }));
}
MEMBISECT_HOOK(long, fchownat, int folder, const char* path, uid_t owner, gid_t group, int flags) {
  if ((flags & AT_EMPTY_PATH) != 0 && *path == '\0') return hook_fchown(folder, owner, group);
  return change_at(SYS_fchownat, links_in(flags), Change::status, folder, path, owner, group, flags);
}
MEMBISECT_HOOK(long, chown, const char* path, uid_t owner, gid_t group) {
  return hook_fchownat(AT_FDCWD, path, owner, group, 0);
}
MEMBISECT_HOOK(long, lchown, const char* path, uid_t owner, gid_t group) {
  return hook_fchownat(AT_FDCWD, path, owner, group, AT_SYMLINK_NOFOLLOW);
}

MEMBISECT_HOOK(long, futimens, int file, const timespec* times) {
  return with_errno(change_open_file(
      file, [&] { return kernel(SYS_utimensat, file, nullptr, times, 0); },
      [&](int at, const char* name) { return kernel(SYS_utimensat, at, name, times, 0); }));
}
MEMBISECT_HOOK(long, utimensat, int folder, const char* path, const timespec* times, int flags) {
  if (path == nullptr) return hook_futimens(folder, times);
  return change_at(SYS_utimensat, links_in(flags), Change::status, folder, path, times, flags);
}
MEMBISECT_HOOK(long, utimes, const char* path, const timeval* times) { return change_times(path, times, 0); }
MEMBISECT_HOOK(long, lutimes, const char* path, const timeval* times) {
  return change_times(path, times, AT_SYMLINK_NOFOLLOW);
}
MEMBISECT_HOOK(long, futimes, int file, const timeval* times) {
  if (times == nullptr) return hook_futimens(file, nullptr);
  const std::array exact{timespec{times[0].tv_sec, 1000 * times[0].tv_usec},
                         timespec{times[1].tv_sec, 1000 * times[1].tv_usec}};
  return hook_futimens(file, exact.data());
}
MEMBISECT_HOOK(long, utime, const char* path, const utimbuf* times) {
  if (times == nullptr) return change_times(path, nullptr, 0);
  const std::array both{timeval{times->actime, 0}, timeval{times->modtime, 0}};
  return change_times(path, both.data(), 0);
}

MEMBISECT_HOOK(long, setxattr, const char* path, const char* name, const void* value, std::size_t size,
               int flags) {
  return change(SYS_setxattr, Links::followed, Change::status, path, name, value, size, flags);
}
MEMBISECT_HOOK(long, lsetxattr, const char* path, const char* name, const void* value, std::size_t size,
               int flags) {
  return change(SYS_lsetxattr, Links::not_followed, Change::status, path, name, value, size, flags);
}
MEMBISECT_HOOK(long, fsetxattr, int file, const char* name, const void* value, std::size_t size, int flags) {
  return with_errno(change_open_file(
      file, [&] { return kernel(SYS_fsetxattr, file, name, value, size, flags); },
      [&](int, const char* path) { return kernel(SYS_setxattr, path, name, value, size, flags); }));
}
MEMBISECT_HOOK(long, removexattr, const char* path, const char* name) {
  return change(SYS_removexattr, Links::followed, Change::status, path, name);
}
MEMBISECT_HOOK(long, lremovexattr, const char* path, const char* name) {
  return change(SYS_lremovexattr, Links::not_followed, Change::status, path, name);
}
MEMBISECT_HOOK(long, fremovexattr, int file, const char* name) {
  return with_errno(change_open_file(
      file, [&] { return kernel(SYS_fremovexattr, file, name); },
      [&](int, const char* path) { return kernel(SYS_removexattr, path, name); }));
}

// Rust, libuv and gnulib reach newer calls by number.
MEMBISECT_HOOK(long, syscall, long number, long a, long b, long c, long d, long e, long f) {
  const auto word = [](long value) { return static_cast<int>(value); };
  const auto text = [](long value) {
    return reinterpret_cast<char*>(value);  // NOLINT(performance-no-int-to-ptr)
  };
  switch (number) {
    case SYS_openat:
      return with_errno(open_file(word(a), text(b), word(c), word(d)));
    case SYS_newfstatat:
      return with_errno(file_status(word(a), text(b), reinterpret_cast<struct stat*>(text(c)), word(d)));
    case SYS_statx:
      return with_errno(extended_status(word(a), text(b), word(c), word(d), text(e)));
    case SYS_renameat:
      return hook_renameat(word(a), text(b), word(c), text(d));
    case SYS_renameat2:
      return hook_renameat2(word(a), text(b), word(c), text(d), word(e));
    case SYS_unlinkat:
      return hook_unlinkat(word(a), text(b), word(c));
    case SYS_linkat:
      return hook_linkat(word(a), text(b), word(c), text(d), word(e));
    case SYS_utimensat:
      return hook_utimensat(word(a), text(b), reinterpret_cast<timespec*>(text(c)), word(d));
    default:
      return with_errno(plain_system_call(number, {a, b, c, d, e, f}));
  }
}

}  // namespace membisect::probe
