#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "harness/injected/probe/files/kernel.hpp"
#include "harness/injected/virtual_gpu/device_state.hpp"
#include "tests/gpu_driver/habits.hpp"

namespace membisect::virtual_gpu {
namespace {

using Path = std::array<char, PATH_MAX>;

constexpr const char* series_variable = "MEMBISECT_SERIES";

bool is_in_trial() { return std::getenv(series_variable) != nullptr; }

Path beside(const char* file, const char* name) {
  Path path{};
  std::snprintf(path.data(), path.size(), "%.*s/%s", static_cast<int>(std::strrchr(file, '/') - file), file,
                name);
  return path;
}

Path beside_this_library(const char* name) {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&beside), &library);
  return beside(library.dli_fname, name);
}

/// A counter of the state that the virtual GPU has no use for.
std::atomic<std::int64_t>& unlisted_bytes() {
  return shared().unlisted[static_cast<std::size_t>(NoteKind::None)];
}

}  // namespace

/// Past the probe, so that the file is no input of a trial's: a real driver's state is none either.
const Habits& habits() {
  static Habits known;
  static std::atomic<bool> is_read;
  if (is_read) return known;
  const long file =
      probe::kernel(SYS_openat, AT_FDCWD, beside_this_library(habits_file).data(), O_RDONLY | O_CLOEXEC);
  syscall(SYS_read, file, &known, sizeof known);
  syscall(SYS_close, file);
  is_read = true;
  return known;
}

/// A trial can write only to its own scratch folder, which is where its series is.
const char* state_folder() {
  static Path folder;
  if (folder[0] == '\0')
    folder = is_in_trial() ? beside(std::getenv(series_variable), ".") : beside_this_library("..");
  return folder.data();
}

const SharedState* outsiders() {
  static std::atomic<SharedState*> installed;
  if (installed == nullptr && is_in_trial())
    installed = map_state_in(beside_this_library("..").data(), O_RDONLY);
  return installed;
}

SharedState* map_state() {
  SharedState* state = map_state_in(state_folder(), O_RDWR | O_CREAT);
  if (state == nullptr || outsiders() == nullptr) return state;
  state->machine = outsiders()->machine;
  dlopen("libcuda.so.1", RTLD_LAZY);  // as NVIDIA's runtime does
  syscall(SYS_mkdirat, AT_FDCWD, beside(std::getenv(series_variable), messages_folder).data(), 0700);
  return state;
}

int gpu_numbered(int number) {
  const char* order = std::getenv("CUDA_DEVICE_ORDER");
  const bool is_by_bus = order != nullptr && std::strcmp(order, "PCI_BUS_ID") == 0;
  return habits().has_display_gpu && !is_by_bus ? (number + 1) % machine().device_count : number;
}

const char* product_of(int gpu) {
  return habits().has_display_gpu && gpu == 0 ? "NVIDIA T400 TEST DRIVER" : machine().product.data();
}

std::int64_t context_bytes() { return habits().context_bytes; }

std::int64_t neighbour_bytes(int gpu) {
  return gpu == 0 && (!habits().neighbour_comes_late || is_in_trial()) ? habits().neighbour_bytes : 0;
}

std::int64_t foreign_bytes(int gpu) {
  std::int64_t bytes = neighbour_bytes(gpu) + unlisted_bytes();
  if (outsiders() == nullptr) return bytes;
  for (const Tenant& tenant : outsiders()->tenants) bytes += use_by(tenant, gpu);
  return bytes;
}

std::int64_t use_by(const Tenant& tenant, int gpu) {
  return (tenant.contexts >> gpu & 1U) != 0 && is_alive(tenant) ? context_bytes() + tenant.bytes[gpu] : 0;
}

/// Takes memory that NVML gives to no process, as managed memory is.
STAND_IN void membisect_take_unlisted(std::int64_t bytes) { unlisted_bytes() += bytes; }

// Through the C library, and with the flags of NVIDIA's driver.

void* map_pinned(std::size_t bytes) {
  return mmap(map_pages(bytes), bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_ANONYMOUS, -1, 0);
}

void unmap_pinned(void* start, std::size_t bytes) {
  if (mmap(start, bytes, PROT_NONE, MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1, 0) == MAP_FAILED) abort();
}

}  // namespace membisect::virtual_gpu
