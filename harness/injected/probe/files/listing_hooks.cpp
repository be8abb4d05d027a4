// libc's functions that list a folder. One that has copies is read whole when it is opened.

#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "harness/injected/probe/files/changes.hpp"
#include "harness/injected/probe/files/hook.hpp"
#include "harness/injected/probe/files/input_hook.hpp"
#include "harness/injected/probe/files/status.hpp"

namespace membisect::probe {
namespace {

/// Records as the kernel gives them, on the heap.
struct Listing {
  std::atomic<DIR*> stream;
  char* bytes;
  std::size_t size;
  std::size_t capacity;
  std::size_t position;

  long add(const dirent64& child) {
    // Callers may copy a whole dirent from the last record.
    if (size + sizeof child > capacity) {
      void* larger = realloc(bytes, 2 * capacity + sizeof child);
      if (larger == nullptr) return -ENOMEM;
      bytes = static_cast<char*>(larger);
      capacity = 2 * capacity + sizeof child;
    }
    memcpy(bytes + size, &child, child.d_reclen);
    size += child.d_reclen;
    return 0;
  }

  dirent64* next() {
    if (position == size) return nullptr;
    auto* child = reinterpret_cast<dirent64*>(bytes + position);
    position += child->d_reclen;
    return child;
  }
};

std::array<Listing, 256> listings;
std::atomic<int> open_listings{0};

Listing* listing_of(DIR* stream) {
  if (open_listings == 0) return nullptr;
  auto* found =
      std::ranges::find_if(listings, [&](const Listing& listing) { return listing.stream == stream; });
  return found == listings.end() ? nullptr : found;
}

void forget_listing(DIR* stream) {
  Listing* listing = listing_of(stream);
  if (listing == nullptr) return;
  free(listing->bytes);
  listing->bytes = nullptr;
  listing->size = listing->capacity = listing->position = 0;
  listing->stream = nullptr;
  --open_listings;
}

long make_listing(DIR* stream) {
  Entry folder;
  if (!has_copies() || look_up(dirfd(stream), ".", Links::followed, folder) != 0 || !folder.is_folder() ||
      folder.place == Place::real)
    return 0;
  for (Listing& listing : listings) {
    DIR* unused = nullptr;
    if (!listing.stream.compare_exchange_strong(unused, stream)) continue;
    ++open_listings;
    return for_each_in(folder, [&](const dirent64& child) { return listing.add(child); });
  }
  return -EMFILE;
}

}  // namespace

MEMBISECT_HOOK(int, closedir, DIR* stream) {
  static std::atomic<int (*)(DIR*)> next;
  forget_listing(stream);
  return next_function(next, "closedir")(stream);
}

MEMBISECT_HOOK(DIR*, fdopendir, int folder) {
  static std::atomic<DIR* (*)(int)> next;
  DIR* stream = next_function(next, "fdopendir")(folder);
  if (stream == nullptr) return nullptr;
  note_input(InputKind::listed, folder, ".");
  const long failed = make_listing(stream);
  if (failed == 0) return stream;
  hook_closedir(stream);
  return with_errno(failed), nullptr;
}

MEMBISECT_HOOK(DIR*, opendir, const char* path) {
  const long folder = open_file(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_NONBLOCK | O_CLOEXEC, 0);
  return with_errno(folder) < 0 ? nullptr : hook_fdopendir(static_cast<int>(folder));
}

MEMBISECT_HOOK(dirent64*, readdir, DIR* stream) {
  static std::atomic<dirent64* (*)(DIR*)> next;
  Listing* listing = listing_of(stream);
  return listing != nullptr ? listing->next() : next_function(next, "readdir64")(stream);
}
MEMBISECT_ALIAS(readdir64, readdir);

MEMBISECT_HOOK(int, readdir_r, DIR* stream, dirent64* buffer, dirent64** result) {
  errno = 0;
  const dirent64* child = hook_readdir(stream);
  *result = child == nullptr ? nullptr : buffer;
  if (child != nullptr) memcpy(buffer, child, offsetof(dirent64, d_name) + strlen(child->d_name) + 1);
  return child == nullptr ? errno : 0;
}
MEMBISECT_ALIAS(readdir64_r, readdir_r);

MEMBISECT_HOOK(void, rewinddir, DIR* stream) {
  static std::atomic<void (*)(DIR*)> next;
  next_function(next, "rewinddir")(stream);
  forget_listing(stream);
  make_listing(stream);
}

MEMBISECT_HOOK(int, scandir, const char* path, dirent64*** found, int (*is_wanted)(const dirent64*),
               int (*compare)(const void*, const void*)) {
  DIR* stream = hook_opendir(path);
  if (stream == nullptr) return -1;
  dirent64** children = nullptr;
  int count = 0;
  while (const dirent64* child = hook_readdir(stream)) {
    if (is_wanted != nullptr && is_wanted(child) == 0) continue;
    void* clone = malloc(child->d_reclen);
    void* larger =
        clone == nullptr ? nullptr : realloc(static_cast<void*>(children), (count + 1) * sizeof(void*));
    if (larger == nullptr) abort();
    children = static_cast<dirent64**>(larger);
    children[count++] = static_cast<dirent64*>(memcpy(clone, child, child->d_reclen));
  }
  hook_closedir(stream);
  if (compare != nullptr && count > 0) qsort(static_cast<void*>(children), count, sizeof(void*), compare);
  *found = children;
  return count;
}
MEMBISECT_ALIAS(scandir64, scandir);

MEMBISECT_HOOK(int, glob, const char* pattern, int flags, void* on_error, glob_t* found) {
  static std::atomic<int (*)(const char*, int, void*, glob_t*)> next;
  if ((flags & GLOB_ALTDIRFUNC) == 0) {
    found->gl_opendir = [](const char* path) -> void* { return hook_opendir(path); };
    found->gl_readdir = [](void* stream) {
      return reinterpret_cast<dirent*>(hook_readdir(static_cast<DIR*>(stream)));
    };
    found->gl_closedir = [](void* stream) { hook_closedir(static_cast<DIR*>(stream)); };
    found->gl_stat = [](const char* path, struct stat* status) {
      return static_cast<int>(with_errno(file_status(AT_FDCWD, path, status, 0)));
    };
    found->gl_lstat = [](const char* path, struct stat* status) {
      return static_cast<int>(with_errno(file_status(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW)));
    };
  }
  return next_function(next, "glob64")(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
}
MEMBISECT_ALIAS(glob64, glob);

}  // namespace membisect::probe
