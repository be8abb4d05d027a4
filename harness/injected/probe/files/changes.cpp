#include "harness/injected/probe/files/changes.hpp"

#include <unistd.h>

#include <cstdio>

#include "harness/injected/probe/files/input_hook.hpp"

namespace membisect::probe {
namespace {

/// The supervisor has made the mounts read-only, which is no reason to refuse.
long check_access(const char* real, int access) {
  const long result = kernel(SYS_faccessat, AT_FDCWD, real, access);
  return result == -EROFS ? 0 : result;
}

bool makes(Change change) {
  return change == Change::make || change == Change::write_or_make || change == Change::overwrite_or_make;
}

/// A device, a pipe or a socket, in which nothing is stored.
bool is_channel(const Entry& entry) {
  return entry.place == Place::real && !S_ISREG(entry.type) && !S_ISDIR(entry.type) && !S_ISLNK(entry.type);
}

long change_existing(Entry& entry, Change change, PathCall call) {
  if (change == Change::make) return -EEXIST;
  if (change == Change::make_inside && !entry.is_folder()) return -ENOTDIR;
  const bool writes = change != Change::status;
  if (writes && change != Change::make_inside && entry.is_folder()) return -EISDIR;
  if (entry.place == Place::real) {
    if (writes && S_ISLNK(entry.type)) return -ELOOP;
    if (const long refused = writes ? check_access(entry.path.data(), W_OK) : 0) return refused;
    const bool is_lost = change == Change::overwrite || change == Change::overwrite_or_make;
    if (const long failed = copy_up(entry, is_lost ? Content::dropped : Content::kept)) return failed;
  }
  Path copy;
  copy_path_of(entry.path.data(), copy);
  return call(AT_FDCWD, copy.data());
}

long make_new(const Entry& entry, PathCall call) {
  Path copy;
  if (const long refused = check_parent(entry)) return refused;
  if (const long failed = prepare_copy(entry, copy)) return failed;
  if (entry.place != Place::removed) return call(AT_FDCWD, copy.data());
  kernel(SYS_unlinkat, AT_FDCWD, copy.data(), 0);
  const long result = call(AT_FDCWD, copy.data());
  struct stat status {};
  if (status_of(copy.data(), status) != 0) mark_as_removed(entry);
  if (S_ISDIR(status.st_mode)) hide_real_children(entry);
  return result;
}

long check_empty(const Entry& folder) {
  return for_each_in(folder, [](const dirent64& child) { return is_dots(child.d_name) ? 0 : -ENOTEMPTY; });
}

/// A kept path cannot be taken out of its folder. When it is empty it passes for removed, and can be made
/// again.
long remove_kept(const Entry& entry, bool is_for_folder) {
  if (entry.is_folder() != is_for_folder) return is_for_folder ? -ENOTDIR : -EISDIR;
  return is_for_folder ? check_empty(entry) : kernel(SYS_truncate, entry.path.data(), 0);
}

long check_removal(const Entry& entry, bool is_for_folder) {
  if (!entry.exists()) return -ENOENT;
  if (entry.is_folder() != is_for_folder) return is_for_folder ? -ENOTDIR : -EISDIR;
  const long refused = is_for_folder ? check_empty(entry) : 0;
  return refused != 0 ? refused : check_parent(entry);
}

void remove_marks_in(const char* copies) {
  for_each_at(copies, [&](const dirent64& mark) {
    Path path;
    if (join(path, copies, "/", mark.d_name)) kernel(SYS_unlinkat, AT_FDCWD, path.data(), 0);
    return 0;
  });
}

Change change_for(int flags) {
  if ((flags & O_TMPFILE) == O_TMPFILE) return Change::make_inside;
  const bool empties = (flags & O_TRUNC) != 0;
  if ((flags & O_CREAT) == 0) return empties ? Change::overwrite : Change::write;
  if ((flags & O_EXCL) != 0) return Change::make;
  return empties ? Change::overwrite_or_make : Change::write_or_make;
}

}  // namespace

bool goes_to_kernel(const Entry& entry) {
  const Zone zone = zone_of(entry.path.data());
  const bool is_untouched =
      entry.place == Place::real || (entry.place == Place::absent && entry.has_real_parent);
  return zone == Zone::real || (zone == Zone::overlaid && is_untouched);
}

// An overlay in a user namespace cannot copy a file whose owner or group it does not know, nor NFS's access
// lists. And what the supervisor has mounted is read-only or cannot be removed.
bool is_left_to_probe(const Entry& entry, long result) {
  return (result == -EOVERFLOW || result == -EOPNOTSUPP || result == -EROFS || result == -EBUSY) &&
         zone_of(entry.path.data()) != Zone::real;
}

long check_parent(const Entry& entry) {
  Path parent = entry.path;
  strrchr(parent.data(), '/')[1] = '\0';
  return entry.has_real_parent ? check_access(parent.data(), W_OK | X_OK) : 0;
}

long change_file(int folder, const char* path, Links links, Change change, PathCall call) {
  if (!is_isolated()) return call(folder, path);
  if (change == Change::make) note_input(InputKind::sought, folder, path);
  Entry entry;
  if (const long failed = look_up(folder, path, change == Change::make ? Links::not_followed : links, entry))
    return failed;
  const bool is_sent = is_channel(entry) && change != Change::status && change != Change::make;
  if (is_sent || goes_to_kernel(entry)) {
    const long result = entry.is_diverted ? call(AT_FDCWD, entry.path.data()) : call(folder, path);
    if (is_sent || !is_left_to_probe(entry, result)) return result;
  }
  if (entry.exists()) return change_existing(entry, change, call);
  return makes(change) ? make_new(entry, call) : -ENOENT;
}

long change_open_file(int file, Callback<> by_descriptor, PathCall by_path) {
  if (!is_isolated()) return by_descriptor();
  if (kernel(SYS_fcntl, file, F_GETFD) < 0) return -EBADF;
  std::array<char, 32> link{};
  snprintf(link.data(), link.size(), "/proc/self/fd/%d", file);
  return change_file(AT_FDCWD, link.data(), Links::followed, Change::status, by_path);
}

long open_file(int folder, const char* path, int flags, mode_t mode) {
  const auto call = [&](int at, const char* name) { return kernel(SYS_openat, at, name, flags, mode); };
  const Links links = (flags & O_NOFOLLOW) != 0 ? Links::not_followed : Links::followed;
  const bool is_handle = (flags & O_PATH) != 0;
  if ((flags & O_ACCMODE) != O_WRONLY && (flags & (O_TRUNC | O_EXCL)) == 0)
    note_input(is_handle ? InputKind::sought : InputKind::read, folder, path);
  if (is_handle || (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) == O_RDONLY)
    return on_path(folder, path, links, call);
  return change_file(folder, path, links, change_for(flags), call);
}

long make_folder(int folder, const char* path, mode_t mode) {
  const long result =
      change_file(folder, path, Links::not_followed, Change::make,
                  [&](int at, const char* name) { return kernel(SYS_mkdirat, at, name, mode); });
  Entry entry;
  const bool passes_for_new =
      result == -EEXIST && is_isolated() && look_up(folder, path, Links::not_followed, entry) == 0 &&
      begins_a_zone(entry.path.data()) && entry.is_folder() && check_empty(entry) == 0;
  return passes_for_new ? 0 : result;
}

long remove_file(int folder, const char* path, int flags) {
  if (!is_isolated()) return kernel(SYS_unlinkat, folder, path, flags);
  note_input(InputKind::sought, folder, path);
  Entry entry;
  if (const long failed = look_up(folder, path, Links::not_followed, entry)) return failed;
  const char* last = strrchr(path, '/');
  if (is_dots(last == nullptr ? path : last + 1)) return (flags & AT_REMOVEDIR) != 0 ? -EINVAL : -EISDIR;
  if (begins_a_zone(entry.path.data())) return remove_kept(entry, (flags & AT_REMOVEDIR) != 0);
  if (goes_to_kernel(entry)) {
    const long result = kernel(SYS_unlinkat, AT_FDCWD, entry.path.data(), flags);
    if (!is_left_to_probe(entry, result)) return result;
  }
  if (const long refused = check_removal(entry, (flags & AT_REMOVEDIR) != 0)) return refused;
  if (entry.place != Place::real) {
    Path copy;
    copy_path_of(entry.path.data(), copy);
    if (entry.is_folder()) remove_marks_in(copy.data());
    if (const long failed = kernel(SYS_unlinkat, AT_FDCWD, copy.data(), flags)) return failed;
  }
  return entry.has_real_file() ? mark_as_removed(entry) : 0;
}

long link_file(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  if (!is_isolated()) return kernel(SYS_linkat, from_folder, from, to_folder, to, flags);
  std::array<char, 32> link{};
  if (from != nullptr && *from == '\0' && (flags & AT_EMPTY_PATH) != 0) {
    snprintf(link.data(), link.size(), "/proc/self/fd/%d", from_folder);
    from = link.data();
    flags = AT_SYMLINK_FOLLOW;
  }
  note_input(InputKind::read, from_folder, from);
  const Links links = (flags & AT_SYMLINK_FOLLOW) != 0 ? Links::followed : Links::not_followed;
  // The source gets a copy first, or a write to the new name would reach the real file.
  return change_file(from_folder, from, links, Change::status, [&](int source_folder, const char* source) {
    return change_file(to_folder, to, Links::not_followed, Change::make, [&](int at, const char* name) {
      const long result = kernel(SYS_linkat, source_folder, source, at, name, flags);
      Path original;
      Path clone;
      if (result != -EXDEV || make_absolute(source_folder, source, original) != 0 ||
          make_absolute(at, name, clone) != 0)
        return result;
      return clone_file(original.data(), clone.data(), Content::kept);
    });
  });
}

}  // namespace membisect::probe
