#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "model/units.hpp"

namespace membisect {

constexpr Bytes unmeasured = -1;

/// One process's gauges on one CUDA device.
struct DeviceSample {
  std::int64_t index = 0;
  Bytes allocated = 0;
  Bytes allocated_peak = 0;
  Bytes allocated_low = 0;
  Bytes reserved = 0;
  Bytes reserved_peak = 0;
  std::int64_t retries = unmeasured;
  std::int64_t refusals = 0;
  Bytes nccl = unmeasured;
  std::map<std::int64_t, Bytes>
      uses;                     // of every process on the GPU, by NVML's pid; empty when it was not asked
  Bytes external = unmeasured;  // from `uses`, once this process is known among them
  Bytes reserved_when_asked = unmeasured;
  Bytes total_use = unmeasured;     // of the GPU, with the processes that NVML does not list
  Bytes unattributed = unmeasured;  // the part of it that is known to be neither this process's nor another's
};

/// One process's gauges at one moment. Peaks and lows are those since the sample before, except
/// `anonymous_peak`.
struct Sample {
  Seconds time = 0;
  std::int64_t loop = -1;
  std::int64_t iteration = 0;
  std::int64_t entry = 0;  // how often the loop has been entered
  Bytes tensors = unmeasured;
  Bytes tensors_peak = unmeasured;
  Bytes heap = 0;  // without what imports cost, like its peak
  Bytes heap_peak = 0;
  Bytes anonymous = unmeasured;
  Bytes anonymous_peak = unmeasured;
  Bytes mapped = unmeasured;
  Bytes import_heap = 0;
  Bytes import_anonymous = 0;
  Bytes tensors_low = unmeasured;
  Bytes heap_low = 0;
  Bytes reserved = unmeasured;  // with what imports cost
  Bytes shared = unmeasured;
  std::int64_t descriptors = unmeasured;
  Bytes collected_tensors = 0;  // by Python's collector, so far
  Bytes collected_heap = 0;
  Bytes collected_on_devices = 0;
  Bytes pinned = unmeasured;
  std::int64_t busy = unmeasured;  // nanoseconds of processor time so far
  std::vector<DeviceSample> devices;

  [[nodiscard]] const DeviceSample* device(std::int64_t index) const;
};

/// What follows the time in a series' `sample` line. Add only at the end, so that stored series still open.
// clang-format off
inline constexpr std::array sample_columns{
    &Sample::loop, &Sample::iteration, &Sample::entry, &Sample::tensors, &Sample::tensors_peak, &Sample::heap,
    &Sample::heap_peak, &Sample::anonymous, &Sample::anonymous_peak, &Sample::mapped, &Sample::import_heap,
    &Sample::import_anonymous, &Sample::tensors_low, &Sample::heap_low, &Sample::reserved, &Sample::shared,
    &Sample::descriptors, &Sample::collected_tensors, &Sample::collected_heap, &Sample::collected_on_devices,
    &Sample::pinned, &Sample::busy};
// clang-format on

}  // namespace membisect
