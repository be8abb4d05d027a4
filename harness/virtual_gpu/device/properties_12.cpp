#include "harness/virtual_gpu/device/properties.hpp"

namespace membisect::virtual_gpu {

static_assert(sizeof(cudaDeviceProp) == 1032, "this file needs CUDA 12's headers");

STAND_IN cudaError_t cudaGetDeviceProperties_v2(cudaDeviceProp* card, int device) {
  return describe(*card, device);
}

}  // namespace membisect::virtual_gpu
