#include "harness/injected/probe/files/status.hpp"

#include <unistd.h>

#include <algorithm>

#include "harness/injected/probe/files/input_hook.hpp"

namespace membisect::probe {
namespace {

/// Python lists a folder again only when its time has changed.
void add_changes_to_folder(int folder, const char* path, Links links, struct stat& status) {
  Entry entry;
  Path copy;
  struct stat changed {};
  if (look_up(folder, *path == '\0' ? "." : path, links, entry) != 0 || entry.place != Place::both ||
      !copy_path_of(entry.path.data(), copy) || status_of(copy.data(), changed) != 0)
    return;
  status.st_mtim = changed.st_mtim;
  status.st_mode = (status.st_mode & ~07077) | (changed.st_mode & 07077);
}

}  // namespace

long ask_about(int folder, const char* path, Links links, PathCall call) {
  note_input(InputKind::sought, folder, path);
  return on_path(folder, path, links, call);
}

long file_status(int folder, const char* path, struct stat* status, int flags) {
  const long result = ask_about(folder, path, links_in(flags), [&](int at, const char* name) {
    return kernel(SYS_newfstatat, at, name, status, flags);
  });
  if (result == 0 && path != nullptr && S_ISDIR(status->st_mode) && has_copies())
    add_changes_to_folder(folder, path, links_in(flags), *status);
  return result;
}

long extended_status(int folder, const char* path, int flags, unsigned mask, void* status) {
  return ask_about(folder, path, links_in(flags), [&](int at, const char* name) {
    return kernel(SYS_statx, at, name, flags, mask, status);
  });
}

long file_access(int folder, const char* path, int access, int flags) {
  const long result = ask_about(folder, path, links_in(flags), [&](int at, const char* name) {
    struct stat status {};
    const bool is_of_link = links_in(flags) == Links::not_followed &&
                            kernel(SYS_newfstatat, at, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                            S_ISLNK(status.st_mode);
    return is_of_link ? 0 : kernel(SYS_faccessat, at, name, access);
  });
  // A write there would go to a copy.
  return result == -EROFS && is_isolated() ? 0 : result;
}

long link_target(int folder, const char* path, char* target, std::size_t capacity) {
  Path whole;
  const long size = ask_about(folder, path, Links::not_followed,
                              [&](int at, const char* name) { return read_link(at, name, whole); });
  if (size < 0 || capacity == 0) return size < 0 ? size : -EINVAL;
  strip_copies(whole);
  const std::size_t length = std::min(strlen(whole.data()), capacity);
  memcpy(target, whole.data(), length);
  return static_cast<long>(length);
}

}  // namespace membisect::probe
