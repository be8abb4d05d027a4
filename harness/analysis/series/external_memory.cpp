#include "harness/analysis/series/external_memory.hpp"

#include <algorithm>

namespace membisect {
namespace {

/// Whether that entry was always there, had the reserved bytes, and mostly moved when they did. An MPS
/// server's does not.
bool fits(std::int64_t pid, const std::vector<DeviceSample*>& asked) {
  constexpr Bytes clear_move = 16 * mib;
  int agreement = 0;
  std::size_t shortfalls = 0;  // a few may follow an empty_cache that was not yet seen
  const DeviceSample* previous = nullptr;
  for (const DeviceSample* sample : asked) {
    if (!sample->uses.contains(pid)) return false;
    shortfalls += sample->uses.at(pid) < sample->reserved_when_asked ? 1 : 0;
    const Bytes move = previous == nullptr ? 0 : sample->reserved_when_asked - previous->reserved_when_asked;
    if (std::abs(move) >= clear_move)
      agreement +=
          2 * std::abs(sample->uses.at(pid) - previous->uses.at(pid) - move) <= std::abs(move) ? 1 : -1;
    previous = sample;
  }
  return agreement >= 0 && 10 * shortfalls <= asked.size();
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
  std::erase_if(candidates, [&](std::int64_t pid) { return !fits(pid, asked); });
  return candidates.size() == 1 ? std::optional(candidates[0]) : std::nullopt;
}

std::vector<DeviceSample*> answers_about(std::int64_t index, ProcessSeries& process) {
  std::vector<DeviceSample*> asked;
  for (Sample& sample : process.samples) {
    for (DeviceSample& device : sample.devices) {
      // Series of version 1 have only the sample's reserved bytes, which may be newer away from a loop.
      if (device.reserved_when_asked == unmeasured && !device.uses.empty() &&
          (sample.loop >= 0 || process.python_version.empty()))
        device.reserved_when_asked = device.reserved;
      if (device.index == index && device.reserved_when_asked != unmeasured) asked.push_back(&device);
    }
  }
  return asked;
}

void account_for(DeviceSample& device, std::optional<std::int64_t> own_pid, const Series& series) {
  const bool is_listed = own_pid && device.uses.contains(*own_pid);
  if (is_listed && device.uses.at(*own_pid) >= device.reserved_when_asked)
    device.external = device.uses.at(*own_pid) - device.reserved_when_asked;
  if (device.total_use == unmeasured) return;
  Bytes known = is_listed ? 0 : device.reserved_when_asked;
  for (const auto& [pid, bytes] : device.uses) known += is_listed || series.tenants.contains(pid) ? bytes : 0;
  device.unattributed = std::max<Bytes>(0, device.total_use - known);
}

}  // namespace

Series with_external_memory(Series series) {
  for (ProcessSeries& process : series.processes) {
    for (auto& [index, gpu] : process.gpus) {
      const std::vector<DeviceSample*> asked = answers_about(index, process);
      std::vector<DeviceSample*> listed = asked;
      std::erase_if(listed, [](const DeviceSample* device) { return device->uses.empty(); });
      gpu.nvml_pid = own_entry(process, listed, series);
      for (DeviceSample* device : asked) account_for(*device, gpu.nvml_pid, series);
    }
  }
  return series;
}

}  // namespace membisect
