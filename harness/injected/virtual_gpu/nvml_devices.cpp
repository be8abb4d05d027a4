// What NVML says of the driver and the GPUs.

#include <nvml.h>

#include <cstdio>
#include <cstring>

#include "harness/injected/virtual_gpu/nvml_handle.hpp"

namespace membisect::virtual_gpu {
namespace {

nvmlReturn_t give_text(char* wanted, unsigned room, const char* text) {
  if (std::strlen(text) >= room) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::memcpy(wanted, text, std::strlen(text) + 1);
  return NVML_SUCCESS;
}

}  // namespace

STAND_IN nvmlReturn_t nvmlInit_v2() { return is_gpu(0) ? NVML_SUCCESS : NVML_ERROR_DRIVER_NOT_LOADED; }

STAND_IN const char* nvmlErrorString(nvmlReturn_t error) {
  return error == NVML_SUCCESS ? "Success" : "Not supported by the virtual GPU";
}

STAND_IN nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned room) {
  return give_text(version, room, machine().driver.data());
}

STAND_IN nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int* version) {
  *version = machine().driver_cuda;
  return NVML_SUCCESS;
}

STAND_IN nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  *count = machine().device_count;
  return NVML_SUCCESS;
}

STAND_IN nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned gpu, nvmlDevice_t* handle) {
  *handle = reinterpret_cast<nvmlDevice_t>(std::uintptr_t{gpu} + 1);
  return is_gpu(static_cast<int>(gpu)) ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

STAND_IN nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* handle) {
  for (int gpu = 0; is_gpu(gpu); ++gpu) {
    if (std::strcmp(uuid, uuid_text(gpu).data()) == 0) return nvmlDeviceGetHandleByIndex_v2(gpu, handle);
  }
  return NVML_ERROR_NOT_FOUND;
}

STAND_IN nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* address, nvmlDevice_t* handle) {
  for (int gpu = 0; is_gpu(gpu); ++gpu) {
    std::array<char, 16> end{};
    std::snprintf(end.data(), end.size(), ":%02x:00", pci_bus_of(gpu));
    if (strcasestr(address, end.data()) != nullptr) return nvmlDeviceGetHandleByIndex_v2(gpu, handle);
  }
  return NVML_ERROR_NOT_FOUND;
}

STAND_IN nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t handle, char* name, unsigned room) {
  return give_text(name, room, product_of(gpu_behind(handle)));
}

STAND_IN nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t handle, char* uuid, unsigned room) {
  return give_text(uuid, room, uuid_text(gpu_behind(handle)).data());
}

STAND_IN nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t /*handle*/, int* major, int* minor) {
  *major = machine().major;
  *minor = machine().minor;
  return NVML_SUCCESS;
}

}  // namespace membisect::virtual_gpu
