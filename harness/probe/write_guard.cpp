#include "harness/probe/write_guard.hpp"

#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstdlib>

#include "harness/probe/paths.hpp"

namespace membisect::probe {
namespace {

const char* view_folder = nullptr;
const char* users_folder = nullptr;

/// Resolves every link on the way but the last.
bool resolve_parent(Path& path) {
  Path resolved;
  char* name = strrchr(path.data(), '/');
  *name = '\0';
  const bool found = realpath(name == path.data() ? "/" : path.data(), resolved.data()) != nullptr;
  *name = '/';
  if (!found || strlen(resolved.data()) + strlen(name) >= resolved.size()) return false;
  memcpy(resolved.data() + strlen(resolved.data()), name, strlen(name) + 1);
  path = resolved;
  return true;
}

bool refuse() {
  errno = EROFS;
  return false;
}

bool replace_by_copy(const char* path, mode_t mode, Content content) {
  const auto source = static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC, 0));
  if (source < 0) return false;
  syscall(SYS_unlinkat, AT_FDCWD, path, 0);
  // Exclusive, so that it cannot be the link again.
  const auto copy =
      static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  ssize_t sent = 0;
  while (content == Content::kept && (sent = sendfile(copy, source, nullptr, 1 << 30)) > 0) {
  }
  close(source);
  close(copy);
  return copy >= 0 && sent == 0;
}

}  // namespace

void start_guarding(const char* view, const char* real_folder) {
  view_folder = view;
  users_folder = view == nullptr ? nullptr : real_folder;
}

bool may_write(int folder, const char* path, Content content) {
  Path name;
  if (users_folder == nullptr || !make_absolute(folder, path, name)) return true;
  // The view's links may be reached through the user's own.
  for (int hops = 0; hops < 40 && resolve_parent(name); ++hops) {
    if (is_inside(name.data(), users_folder)) return refuse();
    Path target{};
    const bool is_symlink = readlink(name.data(), target.data(), target.size() - 1) > 0;
    struct stat status {};
    // By number, because glibc has had a function named stat only since 2.33.
    syscall(SYS_newfstatat, AT_FDCWD, name.data(), &status, 0);
    const bool is_shared = is_symlink ? is_inside(target.data(), users_folder) : status.st_nlink > 1;
    if (is_shared && S_ISREG(status.st_mode) && is_inside(name.data(), view_folder)) {
      return replace_by_copy(name.data(), status.st_mode & 0777, content);
    }
    char* last = target[0] == '/' ? name.data() : strrchr(name.data(), '/') + 1;
    if (!is_symlink || last + strlen(target.data()) >= name.data() + name.size()) break;
    memcpy(last, target.data(), strlen(target.data()) + 1);
  }
  return true;
}

bool may_replace(int folder, const char* path) {
  Path name;
  if (users_folder == nullptr || !make_absolute(folder, path, name) || !resolve_parent(name)) return true;
  return !is_inside(name.data(), users_folder) || refuse();
}

}  // namespace membisect::probe
