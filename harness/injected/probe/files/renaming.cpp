#include "harness/injected/probe/files/renaming.hpp"

#include <cstdio>

#include "harness/injected/probe/files/changes.hpp"
#include "harness/injected/probe/files/input_hook.hpp"

namespace membisect::probe {
namespace {

long plain_rename(const char* from, const char* to) {
  return kernel(SYS_renameat, AT_FDCWD, from, AT_FDCWD, to);
}

long replace_by_clone(const char* source, const char* draft, const char* destination) {
  if (const long failed = clone_file(source, draft, Content::kept)) return failed;
  const long result = plain_rename(draft, destination);
  if (result != 0) kernel(SYS_unlinkat, AT_FDCWD, draft, 0);
  return result;
}

long put_through_kernel(const char* source, const Entry& to) {
  std::array<char, 32> name{};
  snprintf(name.data(), name.size(), ".membisect-%ld", kernel(SYS_gettid));
  Path draft = to.path;
  strrchr(draft.data(), '/')[1] = '\0';
  if (!join(draft, draft.data(), name.data())) return -ENAMETOOLONG;
  if (!begins_a_zone(to.path.data())) return replace_by_clone(source, draft.data(), to.path.data());
  // A single file whose writes are kept. Its folder is not real, so it is written where it is.
  const long file = kernel(SYS_openat, AT_FDCWD, to.path.data(), O_WRONLY | O_TRUNC | O_CLOEXEC);
  if (file < 0) return file;
  const long result = copy_content(source, file);
  kernel(SYS_close, file);
  return result;
}

/// Renames one copy to another, which costs nothing.
long move_copy(const Entry& from, const Entry& to) {
  Path source;
  Path destination;
  from.locate(source);
  if (const long failed = prepare_copy(to, destination)) return failed;
  if (const long failed = plain_rename(source.data(), destination.data())) return failed;
  return from.has_real_file() ? mark_as_removed(from) : 0;
}

long move_file(const Entry& from, const Entry& to) {
  const bool is_kept = zone_of(to.path.data()) == Zone::real;
  long result = from.place == Place::copy && !is_kept ? move_copy(from, to) : -EXDEV;
  if (result != -EXDEV) return result;
  Path source;
  from.locate(source);
  result = goes_to_kernel(to) ? put_through_kernel(source.data(), to) : -EROFS;
  if (is_left_to_probe(to, result)) {
    Path draft;
    Path copy;
    draft_path_of(to.path.data(), draft);
    result = prepare_copy(to, copy);
    if (result == 0) result = replace_by_clone(source.data(), draft.data(), copy.data());
  }
  return result != 0 ? result : remove_file(AT_FDCWD, from.path.data(), 0);
}

long move_folder(const Entry& from, const Entry& to) {
  if (from.place == Place::copy && to.place == Place::absent && zone_of(to.path.data()) != Zone::real) {
    if (const long result = move_copy(from, to); result != -EXDEV) return result;
  }
  if (const long refused = to.exists() ? remove_file(AT_FDCWD, to.path.data(), AT_REMOVEDIR) : 0)
    return refused;
  Path source;
  Path destination;
  struct stat status {};
  from.locate(source);
  status_of(source.data(), status);
  if (const long failed = make_folder(AT_FDCWD, to.path.data(), status.st_mode | S_IRWXU)) return failed;
  const long result = for_each_in(from, [&](const dirent64& child) -> long {
    if (is_dots(child.d_name)) return 0;
    if (!join(source, from.path.data(), "/", child.d_name) ||
        !join(destination, to.path.data(), "/", child.d_name))
      return -ENAMETOOLONG;
    return rename_file(AT_FDCWD, source.data(), AT_FDCWD, destination.data(), 0);
  });
  return result != 0 ? result : remove_file(AT_FDCWD, from.path.data(), AT_REMOVEDIR);
}

long check_move(const Entry& from, const Entry& to, unsigned flags) {
  if (!from.exists()) return -ENOENT;
  if ((flags & ~RENAME_NOREPLACE) != 0) return -EINVAL;
  if (to.exists() && flags != 0) return -EEXIST;
  if (to.exists() && to.is_folder() != from.is_folder()) return to.is_folder() ? -EISDIR : -ENOTDIR;
  if (is_within(to.path.data(), from.path.data())) return -EINVAL;
  // Kept files would be moved to where they are discarded.
  if (holds_a_zone(from.path.data())) return -EBUSY;
  const long refused = check_parent(from);
  return refused != 0 || begins_a_zone(to.path.data()) ? refused : check_parent(to);
}

}  // namespace

long rename_file(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) {
  const auto ask_kernel = [flags](int source_folder, const char* source, int folder, const char* path) {
    return flags == 0 ? kernel(SYS_renameat, source_folder, source, folder, path)
                      : kernel(SYS_renameat2, source_folder, source, folder, path, flags);
  };
  if (!is_isolated()) return ask_kernel(from_folder, from, to_folder, to);
  note_input(InputKind::read, from_folder, from);
  Entry source;
  Entry destination;
  if (const long failed = look_up(from_folder, from, Links::not_followed, source)) return failed;
  if (const long failed = look_up(to_folder, to, Links::not_followed, destination)) return failed;
  if (source.exists() && flags == 0 && strcmp(source.path.data(), destination.path.data()) == 0) return 0;
  if (goes_to_kernel(source) && goes_to_kernel(destination)) {
    const bool holds_kept = source.exists() && holds_a_zone(source.path.data());
    const long result =
        holds_kept ? -EBUSY : ask_kernel(AT_FDCWD, source.path.data(), AT_FDCWD, destination.path.data());
    if (result != -EXDEV && !is_left_to_probe(source, result)) return result;
  }
  if (const long refused = check_move(source, destination, flags)) return refused;
  return source.is_folder() ? move_folder(source, destination) : move_file(source, destination);
}

}  // namespace membisect::probe
