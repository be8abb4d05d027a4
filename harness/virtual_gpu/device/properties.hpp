#pragma once

#include <driver_types.h>

#include <cstring>

#include "harness/virtual_gpu/device/machine.hpp"
#include "harness/virtual_gpu/device/runtime.hpp"

namespace membisect::virtual_gpu {

/// Static, because it is compiled against the headers of each major release, whose layouts differ.
static inline cudaError_t describe(cudaDeviceProp& card, int device) {
  if (!is_device(device)) return failed(cudaErrorInvalidDevice);
  const Machine& plan = machine();
  card = {};
  std::memcpy(card.name, plan.product.data(), plan.product.size());
  std::memcpy(&card.uuid, uuid_of(card_of(device)).data(), sizeof(card.uuid));
  card.pciBusID = pci_bus_of(card_of(device));
  card.major = plan.major;
  card.minor = plan.minor;
  card.totalGlobalMem = plan.memory;
  card.multiProcessorCount = plan.multiprocessors;
  card.maxThreadsPerMultiProcessor = plan.threads_per_multiprocessor;
  card.maxBlocksPerMultiProcessor = plan.blocks_per_multiprocessor;
  card.sharedMemPerMultiprocessor = plan.shared_memory_per_multiprocessor;
  card.sharedMemPerBlockOptin = plan.shared_memory_per_block;
  card.reservedSharedMemPerBlock = plan.shared_memory_per_multiprocessor - plan.shared_memory_per_block;
  card.l2CacheSize = plan.l2_cache;
  card.clusterLaunch = plan.major >= 9 ? 1 : 0;

  // The same on every card since Volta.
  card.sharedMemPerBlock = 48 << 10;
  card.totalConstMem = 64 << 10;
  card.regsPerBlock = card.regsPerMultiprocessor = 64 << 10;
  card.warpSize = 32;
  card.maxThreadsPerBlock = card.maxThreadsDim[0] = card.maxThreadsDim[1] = 1024;
  card.maxThreadsDim[2] = 64;
  card.memPitch = card.maxGridSize[0] = 0x7fffffff;
  card.maxGridSize[1] = card.maxGridSize[2] = 0xffff;
  card.textureAlignment = 512;
  card.canMapHostMemory = card.concurrentKernels = card.unifiedAddressing = card.cooperativeLaunch = 1;
  card.streamPrioritiesSupported = card.hostRegisterSupported = 1;

  card.memoryBusWidth = 1024;  // nominal: only estimates of speed use it
  return cudaSuccess;
}

}  // namespace membisect::virtual_gpu
