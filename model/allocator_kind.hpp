#pragma once

#include <cstdint>

namespace membisect {

/// What a diagnostic run follows. A plan gives it by number.
enum class AllocatorKind : std::uint8_t {
  nothing,
  tensors,
  heap,
  shared,
  mappings,
  processes,  // each counts as one byte
  device,
  segments,  // what a device's allocator newly reserves
  external,
  pinned,
};

}  // namespace membisect
