#include "harness/execution/gpu/machine.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "model/text.hpp"

namespace membisect {
namespace {

using Text = std::array<char, 96>;

/// nvmlMemory_t and nvmlProcessInfo_t.
struct MemoryInfo {
  unsigned long long total, free, used;
};
struct ProcessInfo {
  unsigned pid;
  unsigned long long bytes;
  unsigned gpu_instance, compute_instance;
};

class Nvml {
 public:
  [[nodiscard]] bool is_loaded() const { return library_ != nullptr; }

  template <typename... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
    return function != nullptr && function(arguments...) == 0;
  }

 private:
  void* library_ = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
};

RealGpu gpu_at(const Nvml& nvml, unsigned index) {
  void* handle = nullptr;
  Text uuid{};
  Text name{};
  MemoryInfo memory{};
  RealGpu gpu;
  if (!nvml.call("nvmlDeviceGetHandleByIndex_v2", index, &handle)) return gpu;
  nvml.call("nvmlDeviceGetUUID", handle, uuid.data(), static_cast<unsigned>(uuid.size()));
  nvml.call("nvmlDeviceGetName", handle, name.data(), static_cast<unsigned>(name.size()));
  nvml.call("nvmlDeviceGetMemoryInfo", handle, &memory);
  gpu = {uuid.data(), name.data(), static_cast<Bytes>(memory.total), static_cast<Bytes>(memory.used)};
  nvml.call("nvmlDeviceGetCudaComputeCapability", handle, &gpu.major, &gpu.minor);
  std::vector<ProcessInfo> processes(256);
  auto count = static_cast<unsigned>(processes.size());
  if (!nvml.call("nvmlDeviceGetComputeRunningProcesses_v3", handle, &count, processes.data()) &&
      !nvml.call("nvmlDeviceGetComputeRunningProcesses_v2", handle, &count, processes.data()))
    count = 0;
  for (unsigned at = 0; at < count; ++at) gpu.tenants.push_back(processes.at(at).pid);
  return gpu;
}

std::vector<RealGpu> visible_among(const std::vector<RealGpu>& gpus, std::string_view list) {
  std::vector<RealGpu> visible;
  for (const std::string_view entry : split(list, ',')) {
    const std::string_view name = trimmed(entry);
    const auto named = std::ranges::find_if(gpus, [&](const RealGpu& gpu) {
      return name == std::to_string(&gpu - gpus.data()) ||
             (name.starts_with("GPU-") && gpu.uuid.starts_with(name));
    });
    if (named == gpus.end()) break;  // as CUDA does
    visible.push_back(*named);
  }
  return visible;
}

}  // namespace

Machine this_machine() {
  static const Nvml nvml;
  if (!nvml.is_loaded())
    return {.why_none = "NVIDIA's driver is not installed (there is no libnvidia-ml.so.1)"};
  if (!nvml.call("nvmlInit_v2"))
    return {.why_none = "NVIDIA's driver does not answer; see what nvidia-smi says"};
  Text driver{};
  unsigned count = 0;
  nvml.call("nvmlSystemGetDriverVersion", driver.data(), static_cast<unsigned>(driver.size()));
  nvml.call("nvmlDeviceGetCount_v2", &count);
  Machine machine{driver.data()};
  for (unsigned index = 0; index < count; ++index) machine.gpus.push_back(gpu_at(nvml, index));
  nvml.call("nvmlShutdown");
  if (const char* list = std::getenv("CUDA_VISIBLE_DEVICES"))
    machine.gpus = visible_among(machine.gpus, list);
  std::erase_if(machine.gpus, [](const RealGpu& gpu) { return gpu.uuid.empty(); });
  if (machine.gpus.empty())
    machine.why_none = count == 0 ? "the driver sees no GPU" : "CUDA_VISIBLE_DEVICES hides them all";
  return machine;
}

}  // namespace membisect
