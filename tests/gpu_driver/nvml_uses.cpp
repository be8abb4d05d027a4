// The calls of NVML that are slow or awkward on real machines.

#include <unistd.h>

#include <cstddef>

#include "harness/injected/virtual_gpu/nvml_handle.hpp"
#include "tests/gpu_driver/habits.hpp"

#undef nvmlDeviceGetComputeRunningProcesses

namespace membisect::virtual_gpu {
namespace {

constexpr unsigned mps_server_pid = 77;
constexpr unsigned first_pid_of_host = 5'000'000;
constexpr unsigned long long reserved_bytes = 500ULL << 20;

struct Entry {
  unsigned pid;
  unsigned long long bytes;
  unsigned gpu_instance = ~0U;
  unsigned compute_instance = ~0U;
#ifdef EARLY_535
  unsigned long long protected_bytes = 0;
#endif
};

nvmlReturn_t begin_call() {
  usleep(1000 * habits().nvml_milliseconds);
  return habits().has_mig ? NVML_ERROR_NO_PERMISSION : NVML_SUCCESS;
}

nvmlReturn_t list_processes(nvmlDevice_t handle, unsigned* count, void* entries, bool of_mps) {
  if (const nvmlReturn_t error = begin_call()) return error;
  const int gpu = gpu_behind(handle);
  const unsigned room = *count;
  *count = 0;
  const auto add = [&](unsigned pid, std::int64_t bytes) {
    if (*count < room) static_cast<Entry*>(entries)[*count] = {pid, static_cast<unsigned long long>(bytes)};
    ++*count;
  };
  if (!of_mps && neighbour_bytes(gpu) > 0 && habits().lists_neighbour)
    add(neighbour_pid, neighbour_bytes(gpu));
  for (const SharedState* state : {outsiders(), static_cast<const SharedState*>(&shared())}) {
    if (state == nullptr || habits().pids == Pids::left_out) continue;
    for (const Tenant& tenant : state->tenants) {
      if (use_by(tenant, gpu) == 0) continue;
      // The server starts with its first client.
      if (habits().has_mps && !of_mps && *count == 0) add(mps_server_pid, 30 << 20);
      if (habits().has_mps == of_mps)
        add(tenant.pid + (habits().pids == Pids::of_host ? first_pid_of_host : 0), use_by(tenant, gpu));
    }
  }
  return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

STAND_IN nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t handle, unsigned* count,
                                                              nvmlProcessInfo_t* processes) {
  return list_processes(handle, count, processes, false);
}

STAND_IN nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_v3(nvmlDevice_t handle, unsigned* count,
                                                                 nvmlProcessInfo_t* processes) {
  return list_processes(handle, count, processes, true);
}

STAND_IN nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t handle, nvmlMemory_v2_t* memory) {
  if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  if (const nvmlReturn_t error = begin_call()) return error;
  memory->reserved = reserved_bytes;
  memory->total = machine().memory + reserved_bytes;
  memory->used = used_on(gpu_behind(handle));
  memory->free = machine().memory - memory->used;
  return NVML_SUCCESS;
}

STAND_IN nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t handle, nvmlMemory_t* memory) {
  nvmlMemory_v2_t second{.version = nvmlMemory_v2};
  const nvmlReturn_t error = nvmlDeviceGetMemoryInfo_v2(handle, &second);
  *memory = {second.total, second.free, second.used + second.reserved};
  return error;
}

STAND_IN nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t /*handle*/, unsigned* current, unsigned* pending) {
  *current = *pending = habits().has_mig ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
  return NVML_SUCCESS;
}

STAND_IN nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t /*handle*/, unsigned* count,
                                                           nvmlProcessInfo_v1_t* /*processes*/) {
  *count = 0;
  return NVML_SUCCESS;
}

STAND_IN nvmlReturn_t nvmlShutdown() { return NVML_SUCCESS; }

// Of these, only that they exist matters: torch insists on the first three, and the others tell the series.
#define UNSUPPORTED(name)                                    \
  STAND_IN nvmlReturn_t unsupported_##name() __asm__(#name); \
  STAND_IN nvmlReturn_t unsupported_##name() { return NVML_ERROR_NOT_SUPPORTED; }

UNSUPPORTED(nvmlDeviceGetNvLinkRemoteDeviceType)
UNSUPPORTED(nvmlDeviceGetNvLinkRemotePciInfo_v2)
UNSUPPORTED(nvmlDeviceGetGpuFabricInfoV)
UNSUPPORTED(nvmlDeviceGetConfComputeMemSizeInfo)
#ifndef EARLY_535
UNSUPPORTED(nvmlDeviceGetRunningProcessDetailList)
#endif

// torch calls it by its first name.
#undef nvmlInit
STAND_IN nvmlReturn_t nvmlInit() { return nvmlInit_v2(); }

// NOLINTEND(readability-identifier-naming)

}  // namespace membisect::virtual_gpu
