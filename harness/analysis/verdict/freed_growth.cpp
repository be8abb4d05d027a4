#include "harness/analysis/verdict/freed_growth.hpp"

#include <algorithm>
#include <cmath>

#include "harness/analysis/verdict/peaks.hpp"
#include "harness/analysis/verdict/readings.hpp"
#include "harness/analysis/verdict/trend.hpp"

namespace membisect {
namespace {

/// Every program gathers a few things in a loop. Only what is this much of its peak is worth a word.
constexpr double least_share_of_peak = 0.1;

Bytes collected_in(const LoopRun& run, Metric metric) {
  if (metric == Metric::host_shared) return 0;
  auto figure = metric == Metric::cpu_tensors ? &Sample::collected_tensors : &Sample::collected_heap;
  if (is_on_device(metric)) figure = &Sample::collected_on_devices;
  return run.samples.back()->*figure - run.samples.front()->*figure;
}

std::optional<Finding> sawtooth_in(const Series& series, const LoopRun& run, Metric metric) {
  // A call of backward sees its own step's graph, whose size follows the batch's.
  if (run.loop->function == "backward" && run.loop->parent >= 0) return std::nullopt;
  const auto readings = readings_of(series, run, metric);
  auto rises = rises_of(readings);
  if (rises.empty()) {
    const auto whole = ramp_through(readings);
    if (!whole || run.trains() || whole->readings < fewest_readings ||
        !is_released_after(run, metric, whole->height()))
      return std::nullopt;
    rises = {*whole};
  }
  const Bytes highest = std::ranges::max(rises, {}, &Ramp::height).height();
  // An early one, which a diagnostic run reaches soon.
  Finding finding = accumulation_over(run, metric, *std::ranges::find_if(rises, [&](const Ramp& one_rise) {
                                        return 2 * one_rise.height() >= highest;
                                      }));
  finding.bytes = highest;
  finding.curve = readings;
  Bytes released = 0;
  for (const Ramp& one_rise : rises) released += one_rise.height();
  if (2 * collected_in(run, metric) >= released) finding.kind = Kind::garbage;
  return finding;
}

}  // namespace

Finding accumulation_over(const LoopRun& run, Metric metric, const Ramp& ramp) {
  Finding finding = run.finding(Kind::accumulation, metric);
  finding.shape = Shape::sawtooth;
  finding.bytes = ramp.height();
  finding.bytes_per_step = std::llround(ramp.rate());
  finding.onset = ramp.foot.step;
  // Well short of the top, where memory may run out, and past the step that binds the loop's variables.
  const std::int64_t length = ramp.top.step - ramp.foot.step;
  const std::int64_t first = ramp.foot.step + (length > 3 ? 1 : 0);
  const std::int64_t last = first + std::clamp<std::int64_t>(length / 2, 3, 200);
  finding.window = {first, last, std::llround(ramp.rate() * static_cast<double>(last - first))};
  return finding;
}

bool is_released_after(const LoopRun& run, Metric metric, Bytes bytes) {
  if (metric == Metric::host_pss || metric == Metric::cuda_external || is_reserve(metric) ||
      run.loop->kind == LoopKind::clock)
    return false;
  const Sample& last = *run.samples.back();
  const Sample* const end = run.process->samples.data() + run.process->samples.size();
  const Sample* released = std::find_if(&last, end, [&](const Sample& sample) {
    return live_bytes(last, metric, run.device) - live_bytes(sample, metric, run.device) >= bytes / 2;
  });
  if (released == end) return false;
  // All memory is released when a program's main function returns, so real work must follow.
  return run.is_library_evaluation() || std::any_of(released, end, [&](const Sample& sample) {
           return sample.loop >= 0 &&
                  (sample.loop == run.loop->parent || sample.time - released->time >= 0.2 * run.span());
         });
}

std::vector<Finding> released_climbs_in(const Series& series, const std::string& chosen_loop) {
  std::vector<LoopRun> runs;
  if (chosen_loop.empty()) {
    for (const ProcessSeries& process : series.processes)
      std::ranges::move(runs_in(process), std::back_inserter(runs));
  } else {
    runs = loops_to_judge(series, chosen_loop);
  }
  // Of nested loops that see the same rises, the outermost is the one whose steps make them.
  std::ranges::stable_sort(runs, {}, [](const LoopRun& run) {
    return std::tuple(run.loop->kind == LoopKind::call, run.loop->iterations);
  });
  std::vector<Finding> findings;
  for (const Metric metric :
       {Metric::cuda_allocated, Metric::cpu_tensors, Metric::host_heap, Metric::host_shared}) {
    const double least =
        least_share_of_peak * static_cast<double>(peak_of(series, metric).value_or(Peak{}).own);
    std::map<std::tuple<const ProcessSeries*, std::int64_t, Kind>, Finding> best;
    for (const LoopRun& run : for_each_device(runs, metric)) {
      const auto found = sawtooth_in(series, run, metric);
      if (!found || (found->kind == Kind::accumulation && static_cast<double>(found->bytes) < least))
        continue;
      Finding& rival = best[{run.process, run.device, found->kind}];
      if (2 * found->bytes > 3 * rival.bytes) rival = *found;
    }
    for (auto& [key, finding] : best) findings.push_back(std::move(finding));
  }
  return findings;
}

std::optional<double> garbage_per_step(const Series& series, const std::string& loop, Metric metric) {
  std::optional<double> most;
  for (const LoopRun& run : loops_to_judge(series, loop)) {
    if (is_on_device(metric) ? run.samples.back()->devices.empty() : readings_of(series, run, metric).empty())
      continue;
    most = std::max(most.value_or(0), static_cast<double>(collected_in(run, metric)) /
                                          static_cast<double>(run.samples.back()->iteration));
  }
  return most;
}

}  // namespace membisect
