#include "harness/injected/probe/heap_size.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "harness/injected/probe/interpose.hpp"
#include "harness/injected/probe/series_file.hpp"

namespace membisect::probe {
namespace {

/// struct mallinfo2, whose first field is the size of all arenas.
using Statistics = std::array<std::size_t, 10>;

bool is_glibc = false;
const char* first_break = nullptr;
Statistics (*statistics)() = nullptr;
std::atomic<std::int64_t> own_mappings{0};
std::int64_t thread_arenas = 0;
std::int64_t next_walk = 0;

}  // namespace

void start_sizing_heap(const void* next_malloc) {
  // By its file, since other allocators also take the name __libc_malloc.
  Dl_info allocator{};
  Dl_info libc{};
  is_glibc = dladdr(next_malloc, &allocator) != 0 &&
             dladdr(dlsym(RTLD_NEXT, "gnu_get_libc_version"), &libc) != 0 &&
             allocator.dli_fbase == libc.dli_fbase;
  first_break = static_cast<const char*>(sbrk(0));
  find_symbol(statistics, RTLD_NEXT, "mallinfo2");
}

void count_own_mapping(const void* block, std::int64_t bytes) {
  constexpr std::size_t is_mmapped = 2;  // a bit of the size that precedes each of glibc's blocks
  if (is_glibc && (static_cast<const std::size_t*>(block)[-1] & is_mmapped) != 0)
    own_mappings.fetch_add(bytes, std::memory_order_relaxed);
}

std::int64_t heap_size(std::int64_t now) {
  if (!is_glibc) return -1;
  const std::int64_t main_arena = static_cast<const char*>(sbrk(0)) - first_break;
  // Only mallinfo2 knows the other threads' arenas, and it walks every free chunk: it gets 0.2% of the time.
  if (statistics != nullptr && now >= next_walk) {
    thread_arenas = std::max<std::int64_t>(0, static_cast<std::int64_t>(statistics()[0]) - main_arena);
    next_walk = now + 500 * (monotonic_nanoseconds() - now);
  }
  return main_arena + thread_arenas + own_mappings;
}

}  // namespace membisect::probe
