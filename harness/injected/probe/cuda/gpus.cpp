#include "harness/injected/probe/cuda/gpus.hpp"

#include <algorithm>
#include <cstdio>
#include <span>
#include <utility>

#include "harness/injected/probe/cuda/devices.hpp"
#include "harness/injected/probe/cuda/libraries.hpp"
#include "harness/injected/probe/cuda/nccl_hooks.hpp"
#include "harness/injected/probe/interpose.hpp"
#include "harness/injected/probe/python/api.hpp"
#include "harness/injected/probe/series_file.hpp"

namespace membisect::probe {
namespace {

constexpr int success = 0;

using Uuid = std::array<unsigned char, 16>;

struct Driver {
  int (*count)(int*);
  int (*device_at)(int*, int);
  int (*context_state)(int, unsigned*, int*);
  int (*uuid_of)(Uuid*, int);
  int (*name_of)(char*, int, int);
  int (*memory_of)(std::size_t*, int);
} driver;

/// nvmlProcessInfo_t.
struct ProcessInfo {
  unsigned pid;
  unsigned long long bytes;
  unsigned gpu_instance;
  unsigned compute_instance;
};

struct Nvml {
  int (*handle_of)(const char*, void**);
  int (*processes_on)(void*, unsigned*, ProcessInfo*);
} nvml;

struct Gpu {
  bool has_context = false;
  void* handle = nullptr;
};

SpinLock lock;  // guards all of this file's state
std::array<Gpu, 64> gpus;
std::int64_t next_question = 0;
bool has_tried_nvml = false;

/// Only one that the program has loaded itself.
bool find_driver() {
  if (driver.memory_of != nullptr) return true;
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return library != nullptr && find_symbol(driver.count, library, "cuDeviceGetCount") &&
         find_symbol(driver.device_at, library, "cuDeviceGet") &&
         find_symbol(driver.context_state, library, "cuDevicePrimaryCtxGetState") &&
         find_symbol(driver.uuid_of, library, "cuDeviceGetUuid") &&
         find_symbol(driver.name_of, library, "cuDeviceGetName") &&
         find_symbol(driver.memory_of, library, "cuDeviceTotalMem_v2");
}

void load_nvml() {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  int (*start)() = nullptr;
  int (*driver_version)(char*, unsigned) = nullptr;
  if (library == nullptr || !find_symbol(start, library, "nvmlInit_v2") || start() != success) return;
  std::array<char, 96> version{};
  if (find_symbol(driver_version, library, "nvmlSystemGetDriverVersion") &&
      driver_version(version.data(), version.size()) == success)
    record("library", {}, {"driver", version.data(), ""});
  if (find_symbol(nvml.processes_on, library, "nvmlDeviceGetComputeRunningProcesses_v3") ||
      find_symbol(nvml.processes_on, library, "nvmlDeviceGetComputeRunningProcesses_v2"))
    find_symbol(nvml.handle_of, library, "nvmlDeviceGetHandleByUUID");
}

/// NVML numbers the GPUs in its own way, and does not heed CUDA_VISIBLE_DEVICES, so they are matched by
/// UUID.
void introduce(Gpu& gpu, int index, int device) {
  if (!std::exchange(has_tried_nvml, true)) load_nvml();
  Uuid uuid{};
  std::array<char, 128> name{};
  std::array<char, 48> text{"GPU"};
  std::size_t memory = 0;
  driver.uuid_of(&uuid, device);
  driver.name_of(name.data(), static_cast<int>(name.size()), device);
  driver.memory_of(&memory, device);
  for (std::size_t at = 0, length = 3; at < uuid.size(); ++at) {
    const bool starts_group = at == 0 || at == 4 || at == 6 || at == 8 || at == 10;
    length += static_cast<std::size_t>(
        snprintf(text.data() + length, text.size() - length, starts_group ? "-%02x" : "%02x", uuid[at]));
  }
  record("card", {index, static_cast<std::int64_t>(memory)}, {text.data(), name.data()});
  gpu.has_context = true;
  if (nvml.handle_of == nullptr || nvml.handle_of(text.data(), &gpu.handle) != success) gpu.handle = nullptr;
  devices.all[index].is_measured = true;
  devices.any_in_use = true;
}

void ask_who_uses(const Gpu& gpu, int index) {
  static std::array<ProcessInfo, 256> found;
  unsigned count = found.size();
  if (gpu.handle == nullptr || nvml.processes_on(gpu.handle, &count, found.data()) != success) return;
  Device& device = devices.all[index];
  device.use_count = 0;
  std::size_t kept = 0;
  for (const ProcessInfo& process :
       std::span(found).first(std::min<std::size_t>(count, device.uses.size()))) {
    // All ones where the driver does not know, as under WSL.
    if (process.bytes != ~0ULL) device.uses[kept++] = {process.pid, static_cast<std::int64_t>(process.bytes)};
  }
  device.nccl_bytes = nccl_bytes_on(index);
  device.use_count = kept;
}

std::int64_t number_in(Object* statistics, std::initializer_list<const char*> keys) {
  for (const char* key : keys)
    statistics = statistics == nullptr ? nullptr : python.get_item(statistics, key);
  return statistics == nullptr ? -1 : python.as_long(statistics);
}

}  // namespace

void ask_about_gpus(bool is_urgent) {
  if (!lock.try_lock()) return;
  const std::int64_t start = monotonic_nanoseconds();
  if (is_urgent || start >= next_question) {
    int count = 0;
    std::int64_t asking_since = start;
    // The count fails until the program has initialised CUDA.
    const bool has_cuda = find_driver() && driver.count(&count) == success;
    for (int index = 0; has_cuda && index < std::min<int>(count, gpus.size()); ++index) {
      int device = 0;
      int is_active = 0;
      unsigned flags = 0;
      if (driver.device_at(&device, index) != success ||
          driver.context_state(device, &flags, &is_active) != success || is_active == 0)
        continue;
      if (!gpus[index].has_context) {
        introduce(gpus[index], index, device);
        record_libraries();
        asking_since = monotonic_nanoseconds();  // starting NVML says nothing about later questions
      }
      ask_who_uses(gpus[index], index);
    }
    next_question = has_cuda ? start + 100 * (monotonic_nanoseconds() - asking_since) : start + 100'000'000;
  }
  lock.unlock();
}

void read_allocator_statistics() {
  Object* torch = devices.any_in_use ? python.get_item(python.modules(), "torch._C") : nullptr;
  for (int index = 0; torch != nullptr && index < std::ssize(devices.all); ++index) {
    Device& device = devices.all[index];
    if (!device.is_measured) continue;
    Object* statistics = python.call_method(torch, "_cuda_memoryStats", "i", index);
    if (const std::int64_t reserved = number_in(statistics, {"reserved_bytes", "all", "current"});
        reserved >= 0) {
      device.reserved.set(reserved);
      device.allocated.set(
          number_in(statistics, {"allocated_bytes", "all", "current"}));  // cudaMallocAsync announces nothing
      device.retries = number_in(statistics, {"num_alloc_retries"});
    }
    python.clear_error();
    python.decref(statistics);
  }
}

void forget_gpus_after_fork() {
  // Left locked in the child of a process that has used CUDA, where the driver must not be called.
  lock.unlock();
  if (devices.any_in_use) lock.lock();
  devices.forget_after_fork();
}

}  // namespace membisect::probe
