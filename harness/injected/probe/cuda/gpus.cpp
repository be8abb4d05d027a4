#include "harness/injected/probe/cuda/gpus.hpp"

#include <link.h>
#include <unistd.h>

#include <algorithm>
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

struct Gpu {
  bool has_context = false;
  void* handle = nullptr;
  bool has_mps_clients = true;  // until a question has shown none
  std::int64_t outside = 0;     // all that was in use at the last question, without the reserved bytes
};

SpinLock lock;  // guards all of this file's state
DriverLibrary cuda;
DriverLibrary nvml;
bool has_tried_nvml = false;
std::array<Gpu, 64> gpus;

/// When NVML may be asked.
struct Budget {
  std::int64_t next_question = 0;
  std::int64_t first_question = 0;
  std::int64_t spent = 0;
  std::array<std::int64_t, 3>
      costs{};  // the latest, of which the median counts: any one may have had to wait
  std::size_t questions = 0;
  int follow_ups = 32;

  [[nodiscard]] bool allows(Urgency urgency, std::int64_t now) const {
    const bool has_room = spent < 4'000'000'000 + (now - first_question) / 20;
    return now >= next_question || urgency == Urgency::needed || (urgency == Urgency::wanted && has_room);
  }

  void pay(std::int64_t start, std::int64_t cost, bool has_risen) {
    if (questions == 0) first_question = start;
    spent += costs[questions++ % costs.size()] = cost;
    const std::int64_t median =
        std::clamp(costs[0], std::min(costs[1], costs[2]), std::max(costs[1], costs[2]));
    // A leak that begins late needs several readings soon, to show its shape.
    next_question = has_risen && follow_ups-- > 0 ? start : start + 100 * (questions == 1 ? cost : median);
  }
} budget;

/// Only one that the program has loaded itself.
bool find_driver() {
  if (cuda.library != nullptr) return true;
  // Looking for one that is not loaded searches the disk, so it waits for any library to have been loaded.
  static std::uint64_t loads_when_sought = 0;
  std::uint64_t loads = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* first, std::size_t, void* count) {
        *static_cast<std::uint64_t*>(count) = first->dlpi_adds;
        return 1;
      },
      &loads);
  if (std::exchange(loads_when_sought, loads) != loads)
    cuda.library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return cuda.library != nullptr;
}

void load_nvml() {
  nvml.library = open_driver_library("libnvidia-ml.so.1");
  if (!nvml.call("nvmlInit_v2")) nvml.library = nullptr;
  std::array<char, 96> version{};
  if (nvml.call("nvmlSystemGetDriverVersion", version.data(), static_cast<unsigned>(version.size())))
    record("library", {}, {"driver", version.data(), ""});
}

/// NVML numbers the GPUs in its own way, and does not heed CUDA_VISIBLE_DEVICES, so they are matched by
/// UUID.
void introduce(Gpu& gpu, int index, int device) {
  if (!std::exchange(has_tried_nvml, true)) load_nvml();
  const UuidText uuid = uuid_of_device(cuda, device);
  std::array<char, 128> name{};
  std::size_t memory = 0;
  cuda.call("cuDeviceGetName", name.data(), static_cast<int>(name.size()), device);
  cuda.call("cuDeviceTotalMem_v2", &memory, device);
  record("card", {index, static_cast<std::int64_t>(memory)}, {uuid.data(), name.data()});
  gpu.has_context = true;
  if (!nvml.call("nvmlDeviceGetHandleByUUID", uuid.data(), &gpu.handle)) gpu.handle = nullptr;
  devices.all[index].is_measured = true;
  devices.any_in_use = true;
}

std::size_t list_uses(Gpu& gpu, std::span<GpuUse> uses) {
  const std::size_t direct = list_processes(nvml, gpu.handle, direct_process_calls, uses);
  const std::size_t clients =
      gpu.has_mps_clients ? list_processes(nvml, gpu.handle, mps_process_calls, uses.subspan(direct)) : 0;
  gpu.has_mps_clients = clients > 0;
  return direct + clients;
}

/// Returns whether the memory outside the allocator has risen.
bool ask_who_uses(Gpu& gpu, int index) {
  if (gpu.handle == nullptr) return false;
  Device& device = devices.all[index];
  device.has_answer = false;
  device.reserved_when_asked = device.reserved.live();
  device.use_count = list_uses(gpu, device.uses);
  device.total_use = memory_of(nvml, gpu.handle).used;
  device.nccl_bytes = nccl_bytes_on(index);
  // Another thread may have allocated meanwhile.
  device.has_answer = device.reserved.live() == device.reserved_when_asked;
  const std::int64_t outside = device.total_use - device.reserved_when_asked;
  const std::int64_t before = std::exchange(gpu.outside, outside);
  return before > 0 && outside > before;
}

bool has_context_on(int index, int& device) {
  unsigned flags = 0;
  int is_active = 0;
  return cuda.call("cuDeviceGet", &device, index) &&
         cuda.call("cuDevicePrimaryCtxGetState", device, &flags, &is_active) && is_active != 0;
}

std::int64_t number_in(Object* statistics, std::initializer_list<const char*> keys) {
  for (const char* key : keys)
    statistics = statistics == nullptr ? nullptr : python.get_item(statistics, key);
  return statistics == nullptr ? -1 : python.as_long(statistics);
}

/// For an allocator that announces no blocks, as with cudaMallocAsync. Reading its peak resets nothing.
void take_statistic(Gauge& gauge, std::int64_t& known_peak, Object* statistics, const char* name) {
  const std::int64_t peak = number_in(statistics, {name, "all", "peak"});
  if (std::exchange(known_peak, peak) != peak && peak > 0) gauge.set(peak);
  gauge.set(number_in(statistics, {name, "all", "current"}));
}

}  // namespace

void ask_about_gpus(Urgency urgency) {
  if (!lock.try_lock()) return;
  const std::int64_t start = monotonic_nanoseconds();
  if (budget.allows(urgency, start)) {
    int count = 0;
    std::int64_t cost = 0;
    bool has_risen = false;
    // The count fails until the program has initialised CUDA.
    const bool has_cuda = find_driver() && cuda.call("cuDeviceGetCount", &count);
    for (int index = 0; has_cuda && index < std::min<int>(count, gpus.size()); ++index) {
      int device = 0;
      if (!has_context_on(index, device)) continue;
      const bool is_new = !gpus[index].has_context;
      if (is_new) introduce(gpus[index], index, device);
      if (is_new || urgency == Urgency::needed) record_libraries();
      const std::int64_t asked_at = monotonic_nanoseconds();
      has_risen = ask_who_uses(gpus[index], index) || has_risen;
      cost += monotonic_nanoseconds() - asked_at;
    }
    if (cost > 0) budget.pay(start, cost, has_risen);
  }
  lock.unlock();
}

std::int64_t own_use_of(int device) {
  if (!lock.try_lock()) return -1;
  std::array<GpuUse, most_processes> uses{};
  const auto listed =
      std::span(uses).first(gpus[device].handle == nullptr ? 0 : list_uses(gpus[device], uses));
  lock.unlock();
  const auto own = std::ranges::find(listed, getpid(), &GpuUse::pid);
  return own == listed.end() ? -1 : own->bytes;
}

std::int64_t total_use_of(int device) {
  if (!devices.all[device].is_measured) ask_about_gpus();
  int current = -1;
  std::size_t free = 0;
  std::size_t total = 0;
  const bool is_known = devices.all[device].is_measured && cuda.call("cuCtxGetDevice", &current) &&
                        current == device && cuda.call("cuMemGetInfo_v2", &free, &total);
  return is_known ? static_cast<std::int64_t>(total - free) : -1;
}

void read_allocator_statistics() {
  Object* torch = devices.any_in_use ? python.get_item(python.modules(), "torch._C") : nullptr;
  for (int index = 0; torch != nullptr && index < std::ssize(devices.all); ++index) {
    Device& device = devices.all[index];
    if (!device.is_measured) continue;
    Object* statistics = python.call_method(torch, "_cuda_memoryStats", "i", index);
    if (const std::int64_t reserved = number_in(statistics, {"reserved_bytes", "all", "current"});
        reserved >= 0) {
      if (!device.announces_blocks) {
        take_statistic(device.allocated, device.known_allocated_peak, statistics, "allocated_bytes");
        take_statistic(device.reserved, device.known_reserved_peak, statistics, "reserved_bytes");
      }
      device.reserved.set(reserved);
      device.allocated.set(number_in(statistics, {"allocated_bytes", "all", "current"}));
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
