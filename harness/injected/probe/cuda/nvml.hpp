#pragma once

// NVML, for the probe and for membisect itself. So it needs no libstdc++, and no header of NVIDIA's.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>

namespace membisect::probe {

/// One process's use of a GPU.
struct GpuUse {
  std::int64_t pid;
  std::int64_t bytes;  // -1 where the driver does not know, as under WSL
};

/// A library of the driver's. A loader that is given its own search path ignores LD_LIBRARY_PATH, and the
/// loader's cache often lacks a driver that is mounted into a container.
inline void* open_driver_library(const char* name) {
  if (void* library = dlopen(name, RTLD_LAZY)) return library;
  for (const char* folders : {static_cast<const char*>(getenv("LD_LIBRARY_PATH")),
                              "/usr/local/nvidia/lib64:/usr/lib64:/usr/lib/wsl/lib"}) {
    while (folders != nullptr && *folders != '\0') {
      const std::size_t length = strcspn(folders, ":");
      std::array<char, PATH_MAX> path{};
      snprintf(path.data(), path.size(), "%.*s/%s", static_cast<int>(length), folders, name);
      if (void* library = dlopen(path.data(), RTLD_LAZY)) return library;
      folders += length + strspn(folders + length, ":");
    }
  }
  return dlopen(name, RTLD_LAZY);  // so that dlerror() tells of the usual search
}

/// An NVML or libcuda that has been loaded.
struct DriverLibrary {
  void* library = nullptr;

  [[nodiscard]] bool has(const char* name) const {
    return library != nullptr && dlsym(library, name) != nullptr;
  }

  /// False when the call is absent or fails.
  template <typename... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    return has(name) && reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...) == 0;
  }
};

struct GpuMemory {
  std::int64_t total = 0;
  std::int64_t used = -1;
};

/// The first version of the call counts what the driver keeps for itself as used.
inline GpuMemory memory_of(const DriverLibrary& nvml, void* gpu) {
  struct {
    unsigned version;
    std::int64_t total, reserved, free, used;
  } second{};
  second.version = sizeof second | 2U << 24;
  if (nvml.call("nvmlDeviceGetMemoryInfo_v2", gpu, &second)) return {second.total, second.used};
  struct {
    std::int64_t total, free, used;
  } first{};
  return nvml.call("nvmlDeviceGetMemoryInfo", gpu, &first) ? GpuMemory{first.total, first.used} : GpuMemory{};
}

constexpr std::size_t most_processes = 256;
inline constexpr std::array direct_process_calls{"nvmlDeviceGetComputeRunningProcesses_v3",
                                                 "nvmlDeviceGetComputeRunningProcesses_v2"};
inline constexpr std::array mps_process_calls{"nvmlDeviceGetMPSComputeRunningProcesses_v3",
                                              "nvmlDeviceGetMPSComputeRunningProcesses_v2"};

/// Fills `uses` through the first of `calls` that answers, and returns how many it filled.
inline std::size_t list_processes(const DriverLibrary& nvml, void* gpu, std::span<const char* const> calls,
                                  std::span<GpuUse> uses) {
  // An entry is a pid, its bytes and two ids. Early drivers of the 535 series added a field and kept the
  // call's name; only their other calls tell them apart.
  const bool is_padded =
      nvml.has("nvmlDeviceGetConfComputeMemSizeInfo") && !nvml.has("nvmlDeviceGetRunningProcessDetailList");
  const std::size_t words = is_padded ? 4 : 3;
  std::array<std::int64_t, 4 * most_processes> entries{};
  for (const char* name : calls) {
    unsigned count = most_processes;
    if (!nvml.call(name, gpu, &count, entries.data())) continue;
    const std::size_t kept = std::min<std::size_t>(count, uses.size());
    for (std::size_t at = 0; at < kept; ++at)
      uses[at] = {entries[at * words] & UINT32_MAX, entries[at * words + 1]};
    return kept;
  }
  return 0;
}

using UuidText = std::array<char, 48>;

/// The UUID of one of CUDA's devices, as NVML writes a GPU's.
inline UuidText uuid_of_device(const DriverLibrary& cuda, int device) {
  std::array<unsigned char, 16> uuid{};
  // Only the second version tells a MIG instance from the GPU that it is part of.
  if (!cuda.call("cuDeviceGetUuid_v2", &uuid, device)) cuda.call("cuDeviceGetUuid", &uuid, device);
  UuidText text{"GPU"};
  for (std::size_t at = 0, length = 3; at < uuid.size(); ++at) {
    const bool starts_group = at == 0 || at == 4 || at == 6 || at == 8 || at == 10;
    length += static_cast<std::size_t>(
        snprintf(text.data() + length, text.size() - length, starts_group ? "-%02x" : "%02x", uuid[at]));
  }
  return text;
}

}  // namespace membisect::probe
