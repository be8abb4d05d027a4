// The CUDA driver, apart from memory, and NVML.

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <nvml.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "harness/injected/probe/interpose.hpp"
#include "harness/injected/virtual_gpu/device_state.hpp"
#include "harness/injected/virtual_gpu/values.hpp"

#undef cuDeviceGetUuid
#undef nvmlDeviceGetComputeRunningProcesses

namespace membisect::virtual_gpu {
namespace {

CUresult check(CUdevice device) {
  if (!is_initialised()) return CUDA_ERROR_NOT_INITIALIZED;
  return is_device(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

template <typename T, typename Value>
CUresult answer(CUdevice device, T* wanted, Value value) {
  if (check(device) == CUDA_SUCCESS) give(wanted, value);
  return check(device);
}

// A context is its device's number, and an NVML handle its GPU's, plus one.
CUcontext context_of(int device) { return reinterpret_cast<CUcontext>(std::intptr_t{device} + 1); }
int number_in(const void* handle) { return static_cast<int>(reinterpret_cast<std::intptr_t>(handle)) - 1; }
bool is_gpu(int gpu) { return gpu >= 0 && gpu < machine().device_count; }

nvmlReturn_t give_text(char* wanted, unsigned room, const char* text) {
  if (std::strlen(text) >= room) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::memcpy(wanted, text, std::strlen(text) + 1);
  return NVML_SUCCESS;
}

template <typename Process>
nvmlReturn_t list_processes(nvmlDevice_t handle, unsigned* count, Process* processes) {
  const int gpu = number_in(handle);
  if (!is_gpu(gpu)) return NVML_ERROR_INVALID_ARGUMENT;
  const unsigned room = *count;
  *count = 0;
  for (const Tenant& tenant : shared().tenants) {
    if (tenant.pid == 0) break;
    if ((tenant.contexts >> gpu & 1U) == 0 || !is_alive(tenant)) continue;
    if (*count < room) {
      processes[*count] = {static_cast<unsigned>(tenant.pid),
                           static_cast<unsigned long long>(tenant.bytes[gpu])};
    }
    ++*count;
  }
  return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

}  // namespace

STAND_IN CUresult cuInit(unsigned /*flags*/) {
  return visible_devices() > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

STAND_IN CUresult cuDriverGetVersion(int* version) {
  *version = machine().driver_cuda;
  return CUDA_SUCCESS;
}

// The driver numbers its errors and attributes as the runtime does.

STAND_IN CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = cudaGetErrorString(static_cast<cudaError_t>(error));
  return CUDA_SUCCESS;
}

STAND_IN CUresult cuGetErrorName(CUresult error, const char** text) {
  *text = cudaGetErrorName(static_cast<cudaError_t>(error));
  return CUDA_SUCCESS;
}

STAND_IN CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  if (attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) return answer(device, value, 1);
  return static_cast<CUresult>(cudaDeviceGetAttribute(value, static_cast<cudaDeviceAttr>(attribute), device));
}

STAND_IN CUresult cuDeviceGetCount(int* count) {
  if (!is_initialised()) return CUDA_ERROR_NOT_INITIALIZED;
  *count = visible_devices();
  return CUDA_SUCCESS;
}

STAND_IN CUresult cuDeviceGet(CUdevice* device, int number) { return answer(number, device, number); }

STAND_IN CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice device) {
  return answer(device, bytes, machine().memory);
}

STAND_IN CUresult cuDeviceGetName(char* name, int room, CUdevice device) {
  std::snprintf(name, room, "%s", machine().product.data());
  return check(device);
}

STAND_IN CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  if (check(device) == CUDA_SUCCESS) std::memcpy(uuid, uuid_of(gpu_of(device)).data(), sizeof(*uuid));
  return check(device);
}

STAND_IN CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) { return cuDeviceGetUuid_v2(uuid, device); }

STAND_IN CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  if (const CUresult error = check(device)) return error;
  give(flags, 0);
  give(active, has_context(device));
  return CUDA_SUCCESS;
}

STAND_IN CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = context_of(device);
  return open_context(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

STAND_IN CUresult cuCtxGetCurrent(CUcontext* context) {
  return answer(current_device(), context,
                has_context(current_device()) ? context_of(current_device()) : nullptr);
}

STAND_IN CUresult cuCtxSetCurrent(CUcontext context) {
  return context == nullptr ? CUDA_SUCCESS : static_cast<CUresult>(cudaSetDevice(number_in(context)));
}

STAND_IN CUresult cuCtxGetDevice(CUdevice* device) {
  return answer(current_device(), device, current_device());
}

STAND_IN CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction /*function*/) {
  cudaFuncAttributes all;
  cudaFuncGetAttributes(&all, nullptr);
  *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? all.maxThreadsPerBlock
           : attribute == CU_FUNC_ATTRIBUTE_NUM_REGS            ? all.numRegs
                                                                : 0;
  return CUDA_SUCCESS;
}

STAND_IN CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads,
                                                              std::size_t shared_bytes) {
  return static_cast<CUresult>(
      cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared_bytes));
}

STAND_IN CUresult cuLaunchKernelEx(const CUlaunchConfig* /*how*/, CUfunction /*function*/,
                                   void** /*arguments*/, void** /*extra*/) {
  kernel_skipped();
  return CUDA_SUCCESS;
}

STAND_IN CUresult cuLaunchKernel(CUfunction function, unsigned /*grid_x*/, unsigned /*grid_y*/,
                                 unsigned /*grid_z*/, unsigned /*block_x*/, unsigned /*block_y*/,
                                 unsigned /*block_z*/, unsigned /*shared*/, CUstream /*stream*/,
                                 void** arguments, void** extra) {
  return cuLaunchKernelEx(nullptr, function, arguments, extra);
}

/// The private door of NVIDIA's own libraries to the driver. Only one that was not stood in for asks.
STAND_IN CUresult cuGetExportTable(const void** table, const CUuuid* /*which*/) {
  *table = nullptr;
  note_unsupported(
      "a library has its own copy of the CUDA runtime (linked statically), which needs a real driver");
  return CUDA_ERROR_NOT_SUPPORTED;
}

STAND_IN CUresult cuGetProcAddress(const char* name, void** function, int /*version*/, cuuint64_t /*flags*/,
                                   CUdriverProcAddressQueryResult* status) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  std::array<char, 128> second_version{};
  std::snprintf(second_version.data(), second_version.size(), "%s_v2", name);
  // Of the two versions of a call, one that is implemented here comes before a stub.
  void* self = dlopen("libmembisect_virtual_gpu.so", RTLD_LAZY | RTLD_NOLOAD);
  const bool found = probe::find_symbol(*function, self, name) ||
                     probe::find_symbol(*function, self, second_version.data()) ||
                     probe::find_symbol(*function, driver, name);
  give(status, found ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
  return CUDA_SUCCESS;
}

STAND_IN cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* status) {
  cuGetProcAddress(name, function, machine().cuda, flags, nullptr);
  give(status, *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound);
  return cudaSuccess;
}

STAND_IN cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned /*version*/,
                                                      unsigned long long flags,
                                                      cudaDriverEntryPointQueryResult* status) {
  return cudaGetDriverEntryPoint(name, function, flags, status);
}

// NVML.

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

STAND_IN nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t /*handle*/, char* name, unsigned room) {
  return give_text(name, room, machine().product.data());
}

STAND_IN nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t handle, char* uuid, unsigned room) {
  return give_text(uuid, room, uuid_text(number_in(handle)).data());
}

STAND_IN nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t /*handle*/, int* major, int* minor) {
  *major = machine().major;
  *minor = machine().minor;
  return NVML_SUCCESS;
}

STAND_IN nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t handle, nvmlMemory_t* memory) {
  if (!is_gpu(number_in(handle))) return NVML_ERROR_INVALID_ARGUMENT;
  memory->total = machine().memory;
  memory->used = std::min(used_on(number_in(handle)), machine().memory);
  memory->free = memory->total - memory->used;
  return NVML_SUCCESS;
}

STAND_IN nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t handle, unsigned* count,
                                                           nvmlProcessInfo_v1_t* processes) {
  return list_processes(handle, count, processes);
}

STAND_IN nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t handle, unsigned* count,
                                                              nvmlProcessInfo_t* processes) {
  return list_processes(handle, count, processes);
}

}  // namespace membisect::virtual_gpu
