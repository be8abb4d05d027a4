#pragma once

#include <cstdint>

namespace membisect::probe {

/// The device memory of this process's communicators there, or -1 when NCCL cannot tell (before 2.29.7).
std::int64_t nccl_bytes_on(int device);

}  // namespace membisect::probe
