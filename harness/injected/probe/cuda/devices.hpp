#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "harness/injected/probe/cuda/nvml.hpp"
#include "harness/injected/probe/gauges.hpp"

namespace membisect::probe {

/// What this process has on one CUDA device.
struct Device {
  std::atomic<bool> is_measured{false};
  Gauge allocated;
  Gauge reserved;
  std::atomic<std::int64_t> retries{-1};
  std::atomic<std::int64_t> refusals{0};

  // Otherwise its peaks are known only from torch's statistics.
  std::atomic<bool> announces_blocks{false};
  std::int64_t known_allocated_peak = 0;
  std::int64_t known_reserved_peak = 0;

  // From the latest question to NVML, until a sample has recorded them.
  std::atomic<bool> has_answer{false};
  std::array<GpuUse, 64> uses{};
  std::size_t use_count = 0;
  std::int64_t total_use = -1;
  std::int64_t reserved_when_asked = 0;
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
