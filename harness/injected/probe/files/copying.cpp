#include "harness/injected/probe/files/copying.hpp"

#include <unistd.h>

namespace membisect::probe {
namespace {

/// Its owner can always add to it, since what the user may do is decided by the real folder.
long make_folder_like(const char* real, const char* copy) {
  struct stat status {};
  const mode_t mode = (status_of(real, status) == 0 ? status.st_mode & 07777 : 0) | S_IRWXU;
  mark_as_copied(real);
  const long made = kernel(SYS_mkdirat, AT_FDCWD, copy, mode);
  if (made == 0) kernel(SYS_fchmodat, AT_FDCWD, copy, mode);
  return made == -EEXIST ? 0 : made;
}

/// Holes stay holes: a database may be a file of a terabyte with little in it.
long copy_data(long from, long to) {
  const long size = kernel(SYS_lseek, from, 0, SEEK_END);
  for (long at = 0; at < size;) {
    const long data = kernel(SYS_lseek, from, at, SEEK_DATA);
    if (data == -ENXIO) break;
    const long hole = data < 0 ? size : kernel(SYS_lseek, from, data, SEEK_HOLE);
    if (data >= 0) at = data;
    kernel(SYS_lseek, to, at, SEEK_SET);
    do {
      const long sent = kernel(SYS_sendfile, to, from, &at, hole - at);
      if (sent == 0) return 0;
      if (sent < 0 && sent != -EINTR) return sent;
    } while (at < hole);
  }
  return size < 0 ? size : kernel(SYS_ftruncate, to, size);
}

}  // namespace

long prepare_copy(const Entry& entry, Path& copy) {
  if (!copy_path_of(entry.path.data(), copy)) return -ENAMETOOLONG;
  mark_as_copied(entry.path.data());
  if (!entry.has_real_parent) return 0;
  Path real = entry.path;
  const std::size_t offset = strlen(copy.data()) - strlen(real.data());
  for (std::size_t at = top_length_of(real.data()); real[at] != '\0'; ++at) {
    if (real[at] != '/') continue;
    real[at] = copy[offset + at] = '\0';
    struct stat status {};
    mark_as_copied(real.data());
    const long made = status_of(copy.data(), status) == 0 ? 0 : make_folder_like(real.data(), copy.data());
    real[at] = copy[offset + at] = '/';
    if (made != 0) return made;
  }
  return 0;
}

long copy_content(const char* from, long to) {
  const long source = kernel(SYS_openat, AT_FDCWD, from, O_RDONLY | O_CLOEXEC);
  if (source < 0) return source;
  const long result = copy_data(source, to);
  kernel(SYS_close, source);
  return result;
}

long clone_file(const char* from, const char* to, Content content) {
  struct stat status {};
  if (const long failed = status_of(from, status)) return failed;
  if (S_ISLNK(status.st_mode)) {
    Path target;
    const long size = read_link(AT_FDCWD, from, target);
    return size < 0 ? size : kernel(SYS_symlinkat, target.data(), AT_FDCWD, to);
  }
  if (!S_ISREG(status.st_mode)) return -EROFS;
  const long file = kernel(SYS_openat, AT_FDCWD, to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) return file;
  const long result = content == Content::kept ? copy_content(from, file) : 0;
  const std::array times{status.st_atim, status.st_mtim};
  kernel(SYS_fchmod, file, status.st_mode & 0777);
  kernel(SYS_utimensat, file, nullptr, times.data(), 0);
  kernel(SYS_close, file);
  if (result != 0) kernel(SYS_unlinkat, AT_FDCWD, to, 0);
  return result;
}

long copy_up(Entry& entry, Content content) {
  Path copy;
  if (const long failed = prepare_copy(entry, copy)) return failed;
  if (entry.is_folder()) {
    entry.place = Place::both;
    return make_folder_like(entry.path.data(), copy.data());
  }
  // Ranks open the same file at once, and none may see half of it.
  Path draft;
  draft_path_of(entry.path.data(), draft);
  if (const long failed = clone_file(entry.path.data(), draft.data(), content)) return failed;
  const long linked = kernel(SYS_linkat, AT_FDCWD, draft.data(), AT_FDCWD, copy.data(), 0);
  kernel(SYS_unlinkat, AT_FDCWD, draft.data(), 0);
  entry.place = Place::copy;
  return linked == -EEXIST ? 0 : linked;
}

long mark_as_removed(const Entry& entry) {
  Path copy;
  const long failed = prepare_copy(entry, copy);
  const long made = failed != 0 ? failed : kernel(SYS_symlinkat, removal_mark, AT_FDCWD, copy.data());
  return made == -EEXIST ? -ENOENT : made;
}

void hide_real_children(const Entry& folder) {
  struct stat status {};
  if (!folder.has_real_parent || status_of(folder.path.data(), status) != 0 || !S_ISDIR(status.st_mode))
    return;
  Entry child{.has_real_parent = true};
  for_each_at(folder.path.data(), [&](const dirent64& name) {
    if (!is_dots(name.d_name) && join(child.path, folder.path.data(), "/", name.d_name))
      mark_as_removed(child);
    return 0;
  });
}

}  // namespace membisect::probe
