// libc's functions that load a program or a library, which the trial may have written itself.

#include <alloca.h>
#include <spawn.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdlib>

#include "harness/injected/probe/files/changes.hpp"
#include "harness/injected/probe/files/child_environment.hpp"
#include "harness/injected/probe/files/hook.hpp"
#include "harness/injected/probe/files/input_hook.hpp"
#include "harness/injected/probe/files/status.hpp"

namespace membisect::probe {
namespace {

using Words = char* const*;
using Spawn = int(pid_t*, const char*, const void*, const void*, Words, Words);

std::atomic<int (*)(const char*, Words, Words)> next_execvpe;

// Between vfork and exec it is too late to look for it.
__attribute__((constructor)) void find_exec() { next_function(next_execvpe, "execvpe"); }

long start_at(const char* path, Words variables, Callback<const char*, Words> start) {
  note_input(InputKind::read, AT_FDCWD, path);
  return on_path(AT_FDCWD, path, Links::followed, [&](int, const char* location) {
    return with_own_variables(variables, [&](Words all) { return start(location, all); });
  });
}

/// The program that PATH gives the trial, or else the name as it is.
const char* found_on_path(const char* name, Path& path) {
  const char* folders = getenv("PATH");
  if (folders == nullptr || *name == '\0' || strchr(name, '/') != nullptr || strlen(folders) == 0)
    return name;
  for (const char* item = folders;; ++item) {
    const std::size_t size = strcspn(item, ":");
    struct stat status {};
    if (size < path.size()) {
      *static_cast<char*>(mempcpy(path.data(), item, size)) = '\0';
      if (join(path, size == 0 ? "." : path.data(), "/", name) &&
          file_access(AT_FDCWD, path.data(), X_OK, 0) == 0 &&
          file_status(AT_FDCWD, path.data(), &status, 0) == 0 && S_ISREG(status.st_mode))
        return path.data();
    }
    item += size;
    if (*item == '\0') return name;
  }
}

/// For the functions whose words are arguments, ended by a null. `start` gets them and what follows the null.
long with_words(const char* first, va_list rest, bool has_variables, Callback<Words, Words> start) {
  va_list again;
  va_copy(again, rest);
  std::size_t count = 1;
  while (first != nullptr && va_arg(again, char*) != nullptr) ++count;
  va_end(again);
  auto** words = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  words[0] = const_cast<char*>(first);
  for (std::size_t at = 1; first != nullptr && at <= count; ++at) words[at] = va_arg(rest, char*);
  return start(words, has_variables ? va_arg(rest, Words) : environ);
}

/// Where the kernel finds a file that is named now and opened later, by libc itself. It is on the heap.
__attribute__((noinline)) const char* location_of(const char* path) {
  const char* found = path;
  const int saved_errno = errno;
  note_input(InputKind::read, AT_FDCWD, path);
  on_path(AT_FDCWD, path, Links::followed, [&](int, const char* location) {
    if (location != path) found = strdup(location);
    return 0;
  });
  errno = saved_errno;
  return found;
}

}  // namespace

MEMBISECT_HOOK(long, execve, const char* path, Words words, Words variables) {
  return with_errno(start_at(path, variables, [&](const char* location, Words all) {
    return kernel(SYS_execve, location, words, all);
  }));
}
MEMBISECT_HOOK(long, execv, const char* path, Words words) { return hook_execve(path, words, environ); }

MEMBISECT_HOOK(long, execvpe, const char* name, Words words, Words variables) {
  Path path;
  return with_errno(start_at(found_on_path(name, path), variables, [&](const char* location, Words all) {
    next_function(next_execvpe, "execvpe")(location, words, all);
    return -errno;
  }));
}
MEMBISECT_HOOK(long, execvp, const char* name, Words words) { return hook_execvpe(name, words, environ); }

#define MEMBISECT_LIST_HOOK(name, has_variables, by_array)                                         \
  MEMBISECT_HOOK(long, name, const char* path, const char* first, ...) {                           \
    va_list rest;                                                                                  \
    va_start(rest, first);                                                                         \
    const long result = with_words(first, rest, has_variables, [&](Words words, Words variables) { \
      return by_array(path, words, variables);                                                     \
    });                                                                                            \
    va_end(rest);                                                                                  \
    return result;                                                                                 \
  }
MEMBISECT_LIST_HOOK(execl, false, hook_execve)
MEMBISECT_LIST_HOOK(execle, true, hook_execve)
MEMBISECT_LIST_HOOK(execlp, false, hook_execvpe)

MEMBISECT_HOOK(long, posix_spawn, pid_t* child, const char* path, const void* actions, const void* attributes,
               Words words, Words variables) {
  static std::atomic<Spawn*> next;
  return -start_at(path, variables, [&](const char* location, Words all) {
    return -next_function(next, "posix_spawn")(child, location, actions, attributes, words, all);
  });
}

MEMBISECT_HOOK(long, posix_spawnp, pid_t* child, const char* name, const void* actions,
               const void* attributes, Words words, Words variables) {
  static std::atomic<Spawn*> next;
  Path path;
  return -start_at(found_on_path(name, path), variables, [&](const char* location, Words all) {
    return -next_function(next, "posix_spawnp")(child, location, actions, attributes, words, all);
  });
}

MEMBISECT_HOOK(long, posix_spawn_file_actions_addopen, void* actions, int file, const char* path, int flags,
               mode_t mode) {
  static std::atomic<int (*)(void*, int, const char*, int, mode_t)> next;
  // Made now, so that the child finds a copy to open.
  if (is_isolated() && (flags & O_ACCMODE) != O_RDONLY) {
    const long made = open_file(AT_FDCWD, path, flags | O_CLOEXEC | O_NONBLOCK, mode);
    if (made >= 0) flags &= ~O_EXCL, kernel(SYS_close, made);
  }
  return next_function(next, "posix_spawn_file_actions_addopen")(actions, file, location_of(path), flags,
                                                                 mode);
}

MEMBISECT_HOOK(long, posix_spawn_file_actions_addchdir_np, void* actions, const char* path) {
  static std::atomic<int (*)(void*, const char*)> next;
  auto* add = next_function(next, "posix_spawn_file_actions_addchdir_np");
  return add == nullptr ? ENOSYS : add(actions, location_of(path));
}

// The loader searches its caller's RUNPATH, so this must end in a jump and not in a call.
MEMBISECT_HOOK(void*, dlopen, const char* path, int flags) {
  static std::atomic<void* (*)(const char*, int)> next;
  if (path != nullptr && strchr(path, '/') != nullptr) path = location_of(path);
  return next_function(next, "dlopen")(path, flags);
}

}  // namespace membisect::probe
