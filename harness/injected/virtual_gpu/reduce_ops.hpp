#pragma once

#include <nccl.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace membisect::virtual_gpu {

inline std::size_t size_of(ncclDataType_t type) {
  switch (type) {
    case ncclFloat16:
    case ncclBfloat16:
      return 2;
    case ncclInt32:
    case ncclUint32:
    case ncclFloat32:
      return 4;
    case ncclInt64:
    case ncclUint64:
    case ncclFloat64:
      return 8;
    default:
      return 1;
  }
}

/// One rank's share in a reduction. The shares are taken in the order of the ranks.
struct Share {
  ncclDataType_t type = ncclUint8;
  ncclRedOp_t operation = ncclSum;
  int index = 0;
  int count = 1;
};

/// `Wide` is the type in which elements of type `T` are computed.
template <typename T, typename Wide = T>
bool reduce_as(void* total, const void* part, std::size_t bytes, Share share) {
  for (std::size_t index = 0; index < bytes / sizeof(T); ++index) {
    auto value = static_cast<Wide>(static_cast<T*>(total)[index]);
    const auto next = static_cast<Wide>(static_cast<const T*>(part)[index]);
    if (share.operation == ncclMax) {
      value = std::max(value, next);
    } else if (share.operation == ncclMin) {
      value = std::min(value, next);
    } else {
      value = static_cast<Wide>(share.operation == ncclProd ? value * next : value + next);
    }
    if (share.operation == ncclAvg && share.index == share.count - 1) value /= static_cast<Wide>(share.count);
    static_cast<T*>(total)[index] = static_cast<T>(value);
  }
  return true;
}

/// Folds `part` into `total`. False for what is not computed: 8-bit floats and the caller's own operations.
inline bool reduce(void* total, const void* part, std::size_t bytes, Share share) {
  if (share.operation >= ncclNumOps) return false;
  switch (share.type) {
    case ncclInt8:
      return reduce_as<std::int8_t>(total, part, bytes, share);
    case ncclUint8:
      return reduce_as<std::uint8_t>(total, part, bytes, share);
    case ncclInt32:
      return reduce_as<std::int32_t>(total, part, bytes, share);
    case ncclUint32:
      return reduce_as<std::uint32_t>(total, part, bytes, share);
    case ncclInt64:
      return reduce_as<std::int64_t>(total, part, bytes, share);
    case ncclUint64:
      return reduce_as<std::uint64_t>(total, part, bytes, share);
    case ncclFloat16:
      return reduce_as<__half, float>(total, part, bytes, share);
    case ncclBfloat16:
      return reduce_as<__nv_bfloat16, float>(total, part, bytes, share);
    case ncclFloat32:
      return reduce_as<float>(total, part, bytes, share);
    case ncclFloat64:
      return reduce_as<double>(total, part, bytes, share);
    default:
      return false;
  }
}

}  // namespace membisect::virtual_gpu
