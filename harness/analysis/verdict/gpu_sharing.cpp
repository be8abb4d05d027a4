#include "harness/analysis/verdict/gpu_sharing.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/analysis/verdict/readings.hpp"
#include "harness/analysis/verdict/trend.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

// A GPU's total is a little above the sum of its processes.
constexpr Bytes drivers_own_use = 64 * mib;

bool is_in_trial(std::int64_t pid, const Series& series) {
  return std::ranges::any_of(series.processes, [&](const ProcessSeries& process) {
    return std::ranges::any_of(process.gpus, [&](const auto& entry) { return entry.second.nvml_pid == pid; });
  });
}

/// Whether each of the trial's processes on that GPU is known in NVML's list.
bool are_all_known(const Gpu& gpu, const Series& series) {
  return std::ranges::all_of(series.processes, [&](const ProcessSeries& process) {
    return std::ranges::all_of(process.gpus, [&](const auto& entry) {
      return entry.second.uuid != gpu.uuid || entry.second.nvml_pid;
    });
  });
}

std::vector<LoopRun> runs_on_gpus(const Series& series, const std::string& step_loop) {
  return for_each_device(loops_to_judge(series, step_loop), Metric::cuda_external);
}

}  // namespace

std::optional<Neighbours> neighbours_at(const DeviceSample& device, const Gpu& gpu, const Series& series) {
  const bool knows_own = are_all_known(gpu, series) && !device.uses.empty();
  if (device.reserved_when_asked == unmeasured || (!knows_own && !series.occupancy.contains(gpu.uuid)))
    return std::nullopt;
  Neighbours neighbours;
  for (const auto& [pid, bytes] : device.uses) {
    if (knows_own ? is_in_trial(pid, series) : !series.tenants.contains(pid)) continue;
    neighbours.listed[pid] = bytes;
    neighbours.bytes += bytes;
  }
  // Unless the trial's own share is known, only what was there before it is surely another's.
  const Bytes before = series.occupancy.contains(gpu.uuid) ? series.occupancy.at(gpu.uuid).used : 0;
  const Bytes unlisted =
      knows_own ? device.unattributed : std::min(device.unattributed, before - neighbours.bytes);
  if (unlisted < drivers_own_use) return neighbours;
  neighbours.bytes += unlisted;
  neighbours.may_be_own = unlisted > 2 * before;
  return neighbours;
}

std::string describe(const Neighbours& neighbours) {
  std::vector<std::string> parts;
  Bytes unlisted = neighbours.bytes;
  for (const auto& [pid, bytes] : neighbours.listed) {
    parts.push_back(fmt::format("{} was held by process {}", format_size(bytes), pid));
    unlisted -= bytes;
  }
  if (unlisted > 0) {
    parts.push_back(
        fmt::format("{} was held by processes that cannot be seen from here, as in another container{}",
                    format_size(unlisted), neighbours.may_be_own ? ", or was managed memory" : ""));
  }
  return join(parts);
}

bool lacks_external_readings(const Series& series, const std::string& step_loop) {
  std::map<std::pair<const ProcessSeries*, std::int64_t>, std::size_t> most_readings;
  for (const LoopRun& run : runs_on_gpus(series, step_loop)) {
    if (run.role != Role::main || run.is_brief || run.samples.size() < fewest_readings) continue;
    std::size_t& most = most_readings[{&run.recorded(), run.device}];
    most = std::max(most, nvml_readings(run, &DeviceSample::external).size());
  }
  const auto is_unknown = [](const ProcessSeries& process) {
    return std::ranges::any_of(process.gpus, [](const auto& entry) { return !entry.second.nvml_pid; });
  };
  return std::ranges::any_of(series.processes, is_unknown) ||
         std::ranges::any_of(most_readings, [](const auto& entry) { return entry.second < fewest_readings; });
}

std::optional<std::string> unattributed_climb_in(const Series& series, const std::string& step_loop) {
  for (const LoopRun& run : runs_on_gpus(series, step_loop)) {
    const auto trend = trend_of(nvml_readings(run, &DeviceSample::unattributed));
    if (run.role != Role::main || !trend || trend->shape != Shape::linear ||
        trend->bytes < least_external_growth)
      continue;
    return fmt::format(
        "the use of device {} climbed by {} that NVML gives to no process, so it may be this program's or "
        "another's; run it with the GPU to itself, and without managed memory",
        run.device, format_size(trend->bytes));
  }
  return std::nullopt;
}

}  // namespace membisect
