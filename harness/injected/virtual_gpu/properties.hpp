#pragma once

#include <driver_types.h>

#include <cstring>

#include "harness/injected/virtual_gpu/device_state.hpp"
#include "harness/injected/virtual_gpu/runtime.hpp"

namespace membisect::virtual_gpu {

/// Static, because it is compiled against the headers of each major release, whose layouts differ.
static inline cudaError_t describe(cudaDeviceProp& gpu, int device) {
  if (!is_device(device)) return failed(cudaErrorInvalidDevice);
  const DeviceConfig& plan = machine();
  gpu = {};
  std::strncpy(gpu.name, product_of(gpu_of(device)), sizeof(gpu.name) - 1);
  std::memcpy(&gpu.uuid, uuid_of(gpu_of(device)).data(), sizeof(gpu.uuid));
  gpu.pciBusID = pci_bus_of(gpu_of(device));
  gpu.major = plan.major;
  gpu.minor = plan.minor;
  gpu.totalGlobalMem = plan.memory;
  gpu.multiProcessorCount = plan.multiprocessors;
  gpu.maxThreadsPerMultiProcessor = plan.threads_per_multiprocessor;
  gpu.maxBlocksPerMultiProcessor = plan.blocks_per_multiprocessor;
  gpu.sharedMemPerMultiprocessor = plan.shared_memory_per_multiprocessor;
  gpu.sharedMemPerBlockOptin = plan.shared_memory_per_block;
  gpu.reservedSharedMemPerBlock = plan.shared_memory_per_multiprocessor - plan.shared_memory_per_block;
  gpu.l2CacheSize = plan.l2_cache;
  gpu.clusterLaunch = plan.major >= 9 ? 1 : 0;

  // The same on every GPU since Volta.
  gpu.sharedMemPerBlock = 48 << 10;
  gpu.totalConstMem = 64 << 10;
  gpu.regsPerBlock = gpu.regsPerMultiprocessor = 64 << 10;
  gpu.warpSize = 32;
  gpu.maxThreadsPerBlock = gpu.maxThreadsDim[0] = gpu.maxThreadsDim[1] = 1024;
  gpu.maxThreadsDim[2] = 64;
  gpu.memPitch = gpu.maxGridSize[0] = 0x7fffffff;
  gpu.maxGridSize[1] = gpu.maxGridSize[2] = 0xffff;
  gpu.textureAlignment = 512;
  gpu.canMapHostMemory = gpu.concurrentKernels = gpu.unifiedAddressing = gpu.cooperativeLaunch = 1;
  gpu.streamPrioritiesSupported = gpu.hostRegisterSupported = 1;

  gpu.memoryBusWidth = 1024;  // nominal: only estimates of speed use it
  return cudaSuccess;
}

}  // namespace membisect::virtual_gpu
