#include "harness/analysis/verdict/pace.hpp"

#include <algorithm>

#include "harness/analysis/verdict/readings.hpp"

namespace membisect {
namespace {

Pace pace_in_loop(const Growth& growth, const LoopRun& run, const Series& series,
                  const std::vector<Reading>& readings) {
  const std::int64_t steps = run.loop->iterations;
  const std::int64_t onset =
      std::min(growth.onset, steps / 2 + growth.onset * steps / (2 * growth.iterations));
  const auto trend = trend_in(series, run, growth.finding.metric, readings);
  std::int64_t first_late = steps - (steps - onset) / 4;
  // What is read from outside may have too few readings that late, and would seem to have stopped.
  if (readings.size() < run.samples.size() && readings.size() >= fewest_readings)
    first_late = std::min(first_late, readings[readings.size() - fewest_readings].step);
  Pace pace{.rate = rate_between(readings, onset, growth.iterations),
            .still_climbing = trend && trend->shape == Shape::linear,
            .late_rate = rate_between(readings, first_late, steps),
            .steps = steps};
  // The floor misses a climb under scatter, or through a release.
  if (pace.still_climbing && trend->onset <= onset + (steps - onset) / 4) pace.rate = trend->rate;
  pace.total = pace.rate * static_cast<double>(steps - onset);
  const auto rise = static_cast<double>(readings.back().bytes - readings.front().bytes);
  pace.whole = std::max(pace.total, std::min(rise, pace.rate * static_cast<double>(steps)));
  pace.per_second =
      pace.rate * static_cast<double>(run.samples.back()->iteration) / std::max(1e-9, run.span());
  return pace;
}

/// Time is no measure of the work done, so it is the whole rise that counts.
Pace pace_by_clock(const Growth& growth, const LoopRun& run, const Series& series,
                   const std::vector<Reading>& readings) {
  const auto trend = trend_in(series, run, growth.finding.metric, readings);
  if (!trend || trend->shape != Shape::linear) return {};
  const auto total = static_cast<double>(trend->bytes);
  const double rate = total / static_cast<double>(growth.iterations + 1 - growth.onset);
  return {rate, true, rate, total, 1000 * trend->rate, 0, total};
}

/// With too few readings of the tree, the process's own figure stands in. It cannot show that they are level.
bool may_climb_unseen(const Growth& growth, const LoopRun& run, const Series& series) {
  const Metric metric = growth.finding.metric;
  if (!growth.is_read_from_outside || is_on_device(metric)) return false;
  const auto tree = tree_readings(
      series, run, metric == Metric::host_shared ? &TreeSample::shared : &TreeSample::private_pss);
  if (tree.size() < 2 || tree.size() >= fewest_readings) return false;
  if (growth.finding.processes_per_step > 0)
    return gains_processes(tree_readings(series, run, &TreeSample::processes));
  const Reading& before = tree[tree.size() - 2];
  return 4 * static_cast<double>(tree.back().bytes - before.bytes) >
         growth.rate * static_cast<double>(tree.back().step - before.step);
}

/// The loops of another trial that can be held against a growth.
struct ComparableLoops {
  std::vector<LoopRun> runs;
  bool is_short = false;  // the program ended, and none of them had enough steps
};

ComparableLoops loops_like(const Growth& growth, const Series& series) {
  const bool is_clock = growth.finding.step.empty();
  std::vector<LoopRun> runs = loops_to_judge(series, growth.loop);
  std::int64_t least_steps = growth.onset + (growth.iterations - growth.onset) / 2;
  // Chance divides the requests among the workers, and the busiest has at least its share.
  if (growth.finding.step == "request" && !runs.empty())
    least_steps = std::max(least_steps / std::ssize(runs), std::min(least_steps, 2 * growth.onset));
  const auto is_unlike = [&](const LoopRun& run) {
    return is_clock ? run.role == Role::setup && growth.role != Role::setup
                    : run.loop->iterations < least_steps;
  };
  // A timer's loop runs less often in a faster program. That cannot show that a leak is absent, but it can
  // show the leak.
  const bool is_short = !is_clock && !series.cut_at && std::ranges::all_of(runs, is_unlike);
  if (!is_short) std::erase_if(runs, is_unlike);
  return {std::move(runs), is_short};
}

}  // namespace

bool is_read_too_seldom(const Growth& growth, const Series& series) {
  const ComparableLoops loops = loops_like(growth, series);
  return growth.is_read_from_outside && !loops.runs.empty() && !loops.is_short && !pace_like(growth, series);
}

std::optional<Pace> pace_like(const Growth& growth, const Series& series) {
  const bool is_clock = growth.finding.step.empty();
  auto [runs, is_short] = loops_like(growth, series);
  // A release that leaks nothing may be done too soon to be sampled much.
  const bool has_finished = !series.cut_at && !series.processes.empty();
  if (runs.empty()) return is_clock && has_finished ? std::optional(Pace{}) : std::nullopt;
  // A library's function can hold several loops, which share an identity.
  const auto distance = [&](const LoopRun& run) {
    return std::abs(run.loop->iterations - growth.iterations);
  };
  const std::int64_t line = std::ranges::min(runs, {}, distance).loop->line;
  // A worker that took few requests shows its warm-up.
  const std::int64_t most_steps =
      std::ranges::max(runs, {}, [](const LoopRun& run) { return run.loop->iterations; }).loop->iterations;
  if (growth.finding.step == "request")
    std::erase_if(runs, [&](const LoopRun& run) { return 2 * run.loop->iterations < most_steps; });
  std::optional<Pace> highest;
  for (const LoopRun& run : for_each_device(runs, growth.finding.metric)) {
    const auto readings = readings_of(series, run, growth.finding.metric);
    if (run.loop->line != line || readings.empty()) continue;
    const Pace pace = (is_clock ? pace_by_clock : pace_in_loop)(growth, run, series, readings);
    if (!pace.still_climbing && (is_short || may_climb_unseen(growth, run, series))) continue;
    if (!highest || pace.rate > highest->rate) highest = pace;
  }
  return highest;
}

}  // namespace membisect
