#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "harness/injected/probe/gauges.hpp"

namespace membisect::probe {

/// One process's use of a GPU, as NVML gives it.
struct GpuUse {
  std::int64_t pid;
  std::int64_t bytes;
};

/// What this process has on one CUDA device.
struct Device {
  std::atomic<bool> is_measured{false};
  Gauge allocated;
  Gauge reserved;
  std::atomic<std::int64_t> retries{-1};
  std::atomic<std::int64_t> refusals{0};

  // From the latest question to NVML, until a sample has recorded them.
  std::array<GpuUse, 32> uses{};
  std::atomic<std::size_t> use_count{0};
  std::int64_t nccl_bytes = -1;
};

struct Devices {
  std::array<Device, 64> all;
  Gauge pinned;
  BlockSizes pinned_blocks;
  std::atomic<bool> any_in_use{false};

  /// Over all devices.
  [[nodiscard]] std::int64_t allocated() const;

  /// The lines that follow a sample's.
  void record_all();

  /// A forked child cannot use its parent's contexts.
  void forget_after_fork();
};

extern constinit Devices devices;

}  // namespace membisect::probe
