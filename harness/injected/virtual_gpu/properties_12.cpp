#include "harness/injected/virtual_gpu/properties.hpp"

namespace membisect::virtual_gpu {

static_assert(sizeof(cudaDeviceProp) == 1032, "this file needs CUDA 12's headers");

STAND_IN cudaError_t cudaGetDeviceProperties_v2(cudaDeviceProp* gpu, int device) {
  return describe(*gpu, device);
}

}  // namespace membisect::virtual_gpu
