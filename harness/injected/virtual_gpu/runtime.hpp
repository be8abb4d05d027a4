#pragma once

#include <driver_types.h>

namespace membisect::virtual_gpu {

/// Keeps the error for cudaGetLastError, and returns it.
cudaError_t failed(cudaError_t error);

/// Opens the context on this thread's device, as nearly every call of the runtime does.
cudaError_t use_device();

}  // namespace membisect::virtual_gpu
