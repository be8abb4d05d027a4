#include "harness/verdict/clock.hpp"

#include <algorithm>
#include <cmath>

namespace membisect {
namespace {

constexpr int intervals = 100;

/// The end of a program that exits is left out: it frees what it held.
constexpr double share_before_teardown = 0.9;

/// A sample falls anywhere in a step, so each interval is given the least that was in use during it.
LoopRun resampled(const ProcessSeries& process, Seconds start, Seconds end) {
  auto made = std::make_shared<ProcessSeries>(
      ProcessSeries{.pid = process.pid, .rank = process.rank, .is_worker = process.is_worker});
  auto next = process.samples.begin();
  Sample latest;
  for (int interval = 1; interval <= intervals; ++interval) {
    const Seconds time = std::lerp(start, end, static_cast<double>(interval) / intervals);
    Sample lowest = latest;
    for (bool is_first = true; next != process.samples.end() && next->time <= time;
         ++next, is_first = false) {
      const Sample before = is_first ? *next : lowest;
      lowest = latest = *next;
      lowest.heap = std::min(before.heap, next->heap_low);
      lowest.tensors = std::min(before.tensors, next->tensors_low);
      lowest.heap_peak = std::max(before.heap_peak, next->heap_peak);
      for (DeviceSample& device : lowest.devices) {
        const DeviceSample earlier =
            before.device(device.index) == nullptr ? device : *before.device(device.index);
        device.allocated = std::min(earlier.allocated, device.allocated_low);
        device.allocated_peak = std::max(earlier.allocated_peak, device.allocated_peak);
        if (device.external == unmeasured) device.external = earlier.external;
      }
    }
    lowest.time = time;
    lowest.loop = 0;
    lowest.iteration = std::llround((time - start) * 1000);
    lowest.entry = 1;
    made->samples.push_back(lowest);
  }
  made->loops[0] = {LoopKind::clock, "", "clock", 0, made->samples.back().iteration};
  LoopRun run = runs_in(*made).front();
  run.resampled = made;
  return run;
}

}  // namespace

std::vector<LoopRun> clock_runs(const Series& series) {
  const Seconds whole = series.tree.empty() ? 0 : series.tree.back().time - series.tree.front().time;
  const double kept = series.cut_at ? 1 : share_before_teardown;
  std::vector<LoopRun> runs;
  bool has_python = false;
  for (const ProcessSeries& process : series.processes) {
    has_python = has_python || !process.python_version.empty();
    // A process that Python forked has the agent, but does not announce it again.
    if (!process.python_version.empty() || process.forked_from != 0 || process.samples.empty()) continue;
    const bool was_replaced = std::ranges::any_of(series.processes, [&](const ProcessSeries& other) {
      return other.pid == process.pid && &other > &process;
    });
    const Seconds start = process.samples.front().time;
    const Seconds last = process.samples.back().time;
    const Seconds end = process.has_exited || was_replaced ? last : series.cut_at.value_or(last);
    if (end - start >= std::max(shortest_clock, whole / 2))
      runs.push_back(resampled(process, start, std::lerp(start, end, kept)));
  }
  if (runs.empty() && !has_python && whole >= shortest_clock)
    runs.push_back(resampled({}, series.tree.front().time, series.tree.front().time + kept * whole));
  return runs;
}

}  // namespace membisect
