#include "harness/analysis/series/external_memory.hpp"

#include <algorithm>

namespace membisect {
namespace {

/// Whether that entry was always there, always had the reserved bytes, and mostly moved when they did.
bool fits(std::int64_t pid, const std::vector<DeviceSample*>& asked) {
  constexpr Bytes clear_move = 16 * mib;
  int agreement = 0;
  const DeviceSample* previous = nullptr;
  for (const DeviceSample* sample : asked) {
    if (!sample->uses.contains(pid) || sample->uses.at(pid) < sample->reserved) return false;
    const Bytes move = previous == nullptr ? 0 : sample->reserved - previous->reserved;
    if (std::abs(move) >= clear_move)
      agreement +=
          2 * std::abs(sample->uses.at(pid) - previous->uses.at(pid) - move) <= std::abs(move) ? 1 : -1;
    previous = sample;
  }
  return agreement >= 0;
}

/// Inside a container NVML gives the host's pids, so the process may not be listed under its own.
std::optional<std::int64_t> own_entry(const ProcessSeries& process, const std::vector<DeviceSample*>& asked,
                                      const Series& series) {
  if (asked.empty()) return std::nullopt;
  std::vector<std::int64_t> candidates;
  for (const auto& [pid, bytes] : asked.back()->uses) {
    if (!series.tenants.contains(pid)) candidates.push_back(pid);
  }
  if (std::ranges::count(candidates, process.pid) > 0) return process.pid;
  if (candidates.size() > 1) std::erase_if(candidates, [&](std::int64_t pid) { return !fits(pid, asked); });
  return candidates.size() == 1 ? std::optional(candidates[0]) : std::nullopt;
}

}  // namespace

Series with_external_memory(Series series) {
  for (ProcessSeries& process : series.processes) {
    for (auto& [index, gpu] : process.gpus) {
      std::vector<DeviceSample*> asked;
      for (Sample& sample : process.samples) {
        for (DeviceSample& device : sample.devices) {
          // Away from a loop, Python may have changed the reserved bytes since NVML was asked.
          const bool is_current = sample.loop >= 0 || process.python_version.empty();
          if (device.index == index && !device.uses.empty() && is_current) asked.push_back(&device);
        }
      }
      gpu.nvml_pid = own_entry(process, asked, series);
      for (DeviceSample* device : asked) {
        if (gpu.nvml_pid && device->uses.contains(*gpu.nvml_pid))
          device->external = std::max<Bytes>(0, device->uses.at(*gpu.nvml_pid) - device->reserved);
      }
    }
  }
  return series;
}

}  // namespace membisect
