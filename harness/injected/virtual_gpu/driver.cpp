// The CUDA driver, apart from memory.

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "harness/injected/probe/interpose.hpp"
#include "harness/injected/virtual_gpu/device_state.hpp"
#include "harness/injected/virtual_gpu/values.hpp"

#undef cuDeviceGetUuid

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

// A context is its device's number plus one.
CUcontext context_of(int device) { return reinterpret_cast<CUcontext>(std::intptr_t{device} + 1); }
int number_in(const void* handle) { return static_cast<int>(reinterpret_cast<std::intptr_t>(handle)) - 1; }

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
  if (check(device) == CUDA_SUCCESS) std::snprintf(name, room, "%s", product_of(gpu_of(device)));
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

}  // namespace membisect::virtual_gpu
