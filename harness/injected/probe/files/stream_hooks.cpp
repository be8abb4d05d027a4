// libc's functions that open or make a file by themselves, with calls that no hook sees.

#include <semaphore.h>
#include <stdio_ext.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <ctime>
#include <string_view>

#include "harness/injected/probe/files/changes.hpp"
#include "harness/injected/probe/files/hook.hpp"
#include "harness/injected/probe/files/input_hook.hpp"

namespace membisect::probe {
namespace {

int flags_of(const char* mode) {
  const std::string_view letters(mode, strcspn(mode, ","));
  const auto with = [&](char letter, int flag) {
    return letters.find(letter) == std::string_view::npos ? 0 : flag;
  };
  const int access = with('+', O_RDWR) != 0 ? O_RDWR : with('w', O_WRONLY) | with('a', O_WRONLY);
  return access | with('w', O_CREAT | O_TRUNC) | with('a', O_CREAT | O_APPEND) | with('x', O_EXCL) |
         with('e', O_CLOEXEC);
}

FILE* stream_of(long file, const char* mode) {
  if (with_errno(file) < 0) return nullptr;
  if (mode[0] == 'a' && strchr(mode, '+') == nullptr) kernel(SYS_lseek, file, 0, SEEK_END);
  FILE* stream = fdopen(static_cast<int>(file), mode);
  if (stream == nullptr) kernel(SYS_close, file);
  return stream;
}

/// Puts letters in the place of the six Xs before the suffix, until `make` finds the name free.
long make_unique(char* pattern, int suffix, Callback<> make) {
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  constexpr int count = 6;
  const auto length = static_cast<long>(strlen(pattern));
  if (suffix < 0 || length < count + suffix) return -EINVAL;
  char* place = pattern + length - suffix - count;
  if (strspn(place, "X") < count) return -EINVAL;
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  std::uint64_t random = (now.tv_sec * 1'000'000'000 + now.tv_nsec) ^ (kernel(SYS_gettid) << 40);
  long result = -EEXIST;
  for (int attempt = 0; attempt < 1000 && result == -EEXIST; ++attempt) {
    for (int at = 0; at < count; ++at) {
      random = random * 6364136223846793005ULL + 1442695040888963407ULL;
      place[at] = letters[(random >> 33) % letters.size()];
    }
    result = make();
  }
  return result;
}

long make_unique_file(char* pattern, int suffix, int flags) {
  return make_unique(pattern, suffix, [&] {
    return open_file(AT_FDCWD, pattern, (flags & ~O_ACCMODE) | O_RDWR | O_CREAT | O_EXCL, 0600);
  });
}

long shared_path(const char* prefix, const char* name, Path& path) {
  name += strspn(name, "/");
  if (*name == '\0' || strchr(name, '/') != nullptr) return -EINVAL;
  return join(path, "/dev/shm/", prefix, name) ? 0 : -ENAMETOOLONG;
}

long remove_shared(const char* prefix, const char* name) {
  Path path;
  return with_errno(shared_path(prefix, name, path) != 0 ? -ENOENT : remove_file(AT_FDCWD, path.data(), 0));
}

/// As glibc's: a file with one semaphore in it, which gets its name only when it is whole.
long make_semaphore(const char* path, mode_t mode, unsigned value) {
  static std::atomic<int (*)(sem_t*, int, unsigned)> initialize;
  sem_t first{};
  if (next_function(initialize, "sem_init")(&first, 1, value) != 0) return -EINVAL;
  Path draft{"/dev/shm/sem.XXXXXX"};
  const long file = make_unique(draft.data(), 0, [&] {
    return open_file(AT_FDCWD, draft.data(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  });
  if (file < 0) return file;
  const long written = kernel(SYS_write, file, &first, sizeof first);
  const long failed = written < 0 ? written : link_file(AT_FDCWD, draft.data(), AT_FDCWD, path, 0);
  remove_file(AT_FDCWD, draft.data(), 0);
  if (failed != 0) kernel(SYS_close, file);
  return failed != 0 ? failed : file;
}

long open_semaphore(const char* name, int flags, mode_t mode, unsigned value) {
  Path path;
  if (const long refused = shared_path("sem.", name, path)) return refused;
  long file = (flags & O_CREAT) != 0 ? make_semaphore(path.data(), mode, value) : -EEXIST;
  if (file == -EEXIST && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL))
    file = open_file(AT_FDCWD, path.data(), O_RDWR | O_NOFOLLOW | O_CLOEXEC, 0);
  if (file < 0) return file;
  const long start =
      plain_system_call(SYS_mmap, {0, sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0});
  kernel(SYS_close, file);
  return start;
}

}  // namespace

MEMBISECT_HOOK(FILE*, fopen, const char* path, const char* mode) {
  static std::atomic<FILE* (*)(const char*, const char*)> next;
  const int flags = flags_of(mode);
  if ((flags & O_ACCMODE) != O_RDONLY) return stream_of(open_file(AT_FDCWD, path, flags, 0666), mode);
  note_input(InputKind::read, AT_FDCWD, path);
  FILE* stream = nullptr;
  with_errno(on_path(AT_FDCWD, path, Links::followed, [&](int, const char* name) {
    stream = next_function(next, "fopen64")(name, mode);
    return 0;
  }));
  return stream;
}
MEMBISECT_ALIAS(fopen64, fopen);

MEMBISECT_HOOK(FILE*, freopen, const char* path, const char* mode, FILE* stream) {
  static std::atomic<FILE* (*)(const char*, const char*, FILE*)> next;
  if (path == nullptr || !is_isolated()) return next_function(next, "freopen64")(path, mode, stream);
  const long file = open_file(AT_FDCWD, path, flags_of(mode), 0666);
  if (with_errno(file) < 0) return nullptr;
  // The file is slipped under the stream. One that must change its direction is first reopened on a harmless
  // file, which the guard of an old kernel refuses for writing.
  std::array<char, 3> plain{mode[0], strchr(mode, '+') == nullptr ? '\0' : '+'};
  if ((flags_of(mode) & O_ACCMODE) == O_WRONLY && __fwritable(stream) != 0) {
    fflush(stream);
    clearerr(stream);
  } else {
    stream = next_function(next, "freopen64")("/dev/null", plain.data(), stream);
  }
  if (stream != nullptr) {
    kernel(SYS_dup3, file, fileno(stream), flags_of(mode) & O_CLOEXEC);
    fseek(stream, 0, mode[0] == 'a' ? SEEK_END : SEEK_SET);
  }
  kernel(SYS_close, file);
  return stream;
}
MEMBISECT_ALIAS(freopen64, freopen);

MEMBISECT_HOOK(long, mkostemps, char* pattern, int suffix, int flags) {
  return with_errno(make_unique_file(pattern, suffix, flags));
}
MEMBISECT_HOOK(long, mkstemps, char* pattern, int suffix) { return hook_mkostemps(pattern, suffix, 0); }
MEMBISECT_HOOK(long, mkostemp, char* pattern, int flags) { return hook_mkostemps(pattern, 0, flags); }
MEMBISECT_HOOK(long, mkstemp, char* pattern) { return hook_mkostemps(pattern, 0, 0); }
MEMBISECT_ALIAS(mkostemps64, mkostemps);
MEMBISECT_ALIAS(mkstemps64, mkstemps);
MEMBISECT_ALIAS(mkostemp64, mkostemp);
MEMBISECT_ALIAS(mkstemp64, mkstemp);

MEMBISECT_HOOK(char*, mkdtemp, char* pattern) {
  const long made = make_unique(pattern, 0, [&] { return make_folder(AT_FDCWD, pattern, 0700); });
  return with_errno(made) < 0 ? nullptr : pattern;
}

MEMBISECT_HOOK(FILE*, tmpfile) {
  Path path{"/tmp/tmpfXXXXXX"};
  const long file = make_unique_file(path.data(), 0, 0);
  if (file >= 0) remove_file(AT_FDCWD, path.data(), 0);
  return stream_of(file, "w+");
}
MEMBISECT_ALIAS(tmpfile64, tmpfile);

MEMBISECT_HOOK(long, shm_open, const char* name, int flags, mode_t mode) {
  Path path;
  const long refused = shared_path("", name, path);
  return with_errno(refused != 0 ? refused
                                 : open_file(AT_FDCWD, path.data(), flags | O_NOFOLLOW | O_CLOEXEC, mode));
}
MEMBISECT_HOOK(long, shm_unlink, const char* name) { return remove_shared("", name); }

MEMBISECT_HOOK(long, sem_open, const char* name, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  const unsigned value = (flags & O_CREAT) != 0 ? va_arg(rest, unsigned) : 0;
  va_end(rest);
  const long start = with_errno(open_semaphore(name, flags, mode, value));
  return start < 0 ? 0 : start;  // SEM_FAILED is null
}
MEMBISECT_HOOK(long, sem_close, sem_t* semaphore) {
  return with_errno(kernel(SYS_munmap, semaphore, sizeof(sem_t)));
}
MEMBISECT_HOOK(long, sem_unlink, const char* name) { return remove_shared("sem.", name); }

}  // namespace membisect::probe
