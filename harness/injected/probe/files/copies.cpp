#include "harness/injected/probe/files/copies.hpp"

#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>

namespace membisect::probe {
namespace {

constexpr const char* shared_memory = "/dev/shm";

std::atomic<bool> has_looked{false};
SharedView* view = nullptr;
Path copies;
Path shared_memory_copies;
bool has_own_layer = false;

SharedView* map_view(const char* path) {
  const long file = kernel(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
  if (file < 0) return nullptr;
  const long start =
      plain_system_call(SYS_mmap, {0, sizeof(SharedView), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0});
  kernel(SYS_close, file);
  return start < 0 ? nullptr : reinterpret_cast<SharedView*>(start);  // NOLINT(performance-no-int-to-ptr)
}

const char* tree_of(const char* path) {
  return is_within(path, shared_memory) ? shared_memory_copies.data() : copies.data();
}

std::atomic<std::uint8_t>& marks_of(std::uint64_t hash) {
  return view->copy_marks[(hash >> 3) % view->copy_marks.size()];
}

}  // namespace

void enter_view() {
  const char* path = getenv("MEMBISECT_VIEW");
  SharedView* mapped = view == nullptr && path != nullptr ? map_view(path) : view;
  if (mapped != nullptr) {
    const char* layer = getenv("MEMBISECT_LAYER");
    has_own_layer = layer != nullptr;
    join(copies, mapped->copies.data(), "/", has_own_layer ? layer : trial_layer);
    join(shared_memory_copies, mapped->shared_memory_copies.data(), "/", has_own_layer ? layer : trial_layer);
  }
  view = mapped;
  has_looked = true;
}

// Another library's constructor may open a file before the probe's has run.
bool is_isolated() {
  if (!has_looked) enter_view();
  return view != nullptr;
}

bool has_copies() { return is_isolated() && view->has_copies; }

Zone zone_of(const char* path) {
  Zone zone = Zone::copied;
  std::size_t longest = 0;
  for (const char* item = view->zones.data(); *item != '\0'; item += strlen(item) + 1) {
    if (strlen(item) <= longest || !is_within(path, item + 1)) continue;
    longest = strlen(item);
    zone = static_cast<Zone>(*item);
  }
  // The overlays are shared with the processes of the other layers.
  return zone == Zone::overlaid && has_own_layer ? Zone::copied : zone;
}

bool holds_a_zone(const char* folder) {
  for (const char* item = view->zones.data(); *item != '\0'; item += strlen(item) + 1) {
    if (static_cast<Zone>(*item) == Zone::real && is_within(item + 1, folder)) return true;
  }
  return false;
}

bool begins_a_zone(const char* path) {
  for (const char* item = view->zones.data(); *item != '\0'; item += strlen(item) + 1) {
    if (static_cast<Zone>(*item) == Zone::real && strcmp(item + 1, path) == 0) return true;
  }
  return false;
}

std::size_t top_length_of(const char* path) {
  return is_within(path, shared_memory) ? strlen(shared_memory) : 0;
}

bool copy_path_of(const char* path, Path& copy) {
  return join(copy, tree_of(path), path + top_length_of(path));
}

void draft_path_of(const char* path, Path& draft) {
  std::array<char, 24> ending{};
  snprintf(ending.data(), ending.size(), ".%ld", kernel(SYS_gettid));
  join(draft, tree_of(path), ending.data());
}

bool strip_copies(Path& path) {
  if (!is_isolated()) return false;
  for (const auto& [tree, top] :
       {std::pair(copies.data(), ""), {shared_memory_copies.data(), shared_memory}}) {
    if (!is_within(path.data(), tree)) continue;
    const char* rest = path.data() + strlen(tree);
    memmove(path.data() + strlen(top), rest, strlen(rest) + 1);
    memcpy(path.data(), top, strlen(top));
    if (path[0] == '\0') join(path, "/");
    return true;
  }
  return false;
}

std::uint64_t hash_of(const char* path) {
  std::uint64_t hash = 0xCBF29CE484222325ULL;
  for (; *path != '\0'; ++path) hash = (hash ^ static_cast<unsigned char>(*path)) * 0x100000001B3ULL;
  return hash ^ (hash >> 32);
}

void mark_as_copied(const char* path) {
  const std::uint64_t hash = hash_of(path);
  marks_of(hash) |= static_cast<std::uint8_t>(1 << hash % 8);
  view->has_copies = true;
}

bool may_be_copied(std::uint64_t hash) { return has_copies() && (marks_of(hash) & (1 << hash % 8)) != 0; }

}  // namespace membisect::probe
