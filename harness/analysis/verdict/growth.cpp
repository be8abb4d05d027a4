#include "harness/analysis/verdict/growth.hpp"

#include <algorithm>
#include <cmath>

#include "harness/analysis/verdict/peaks.hpp"
#include "harness/analysis/verdict/readings.hpp"
#include "harness/analysis/verdict/scatter.hpp"
#include "harness/analysis/verdict/suite.hpp"
#include "harness/analysis/verdict/trend.hpp"
#include "harness/analysis/verdict/window.hpp"

namespace membisect {
namespace {

/// Whether an inner loop's iterations each add their share, rather than something between its entries.
bool grows_within_entries(const LoopRun& run, const std::vector<Reading>& readings, double rate) {
  if (run.samples.back()->entry <= 1) return true;
  if (run.iterations_per_entry() <= 3) return false;
  const auto entry_of = [&](const Reading& reading) {
    return (*std::ranges::lower_bound(run.samples, reading.step, {}, &Sample::iteration))->entry;
  };
  std::vector<double> rates;
  for (std::size_t at = 1; at < readings.size(); ++at) {
    if (entry_of(readings[at]) != entry_of(readings[at - 1])) continue;
    rates.push_back(static_cast<double>(readings[at].bytes - readings[at - 1].bytes) /
                    static_cast<double>(readings[at].step - readings[at - 1].step));
  }
  const double typical = median(rates);
  return typical > rate / 2 && typical < rate * 2;
}

struct Candidate {
  Growth growth;
  bool owns_growth = false;

  /// Nested loops all see the same growth. It belongs to the innermost real loop whose every iteration adds
  /// to it.
  [[nodiscard]] auto preference() const {
    const bool is_linear = growth.finding.shape == Shape::linear;
    return std::tuple(is_linear, growth.run.loop->is_driven(), owns_growth,
                      owns_growth ? growth.iterations : -growth.iterations);
  }
};

/// Three epochs are too few for a trend. But live bytes are exact, so the same rise twice over is no chance.
std::optional<Trend> trend_of_three(const LoopRun& run, Metric metric, const std::vector<Reading>& readings) {
  if (readings.size() != 3 || is_reserve(metric) || metric == Metric::host_pss ||
      metric == Metric::cuda_external)
    return std::nullopt;
  const Bytes first = readings[1].bytes - readings[0].bytes;  // with the warm-up in it
  const Bytes second = readings[2].bytes - readings[1].bytes;
  // At the exit, unless a main function has returned and let go of it all.
  const Bytes third = live_bytes(run.process->samples.back(), metric, run.device) - readings[2].bytes;
  const auto is_like_second = [&](Bytes rise) { return 10 * std::abs(rise - second) <= second; };
  const bool repeats = is_like_second(third) || (is_like_second(first) && third < -second);
  if (second <= 0 || 10 * first < 9 * second || !repeats) return std::nullopt;
  return Trend{Shape::linear, 3 * second, static_cast<double>(second), 0};
}

/// The loops that are judged, and the loops of just three passes around them.
std::vector<LoopRun> with_epochs(std::vector<LoopRun> runs) {
  std::map<const Loop*, LoopRun> epochs;
  for (const LoopRun& inner : runs) {
    const auto parent = inner.process->loops.find(inner.loop->parent);
    if (inner.role != Role::main || inner.is_clock() || parent == inner.process->loops.end() ||
        parent->second.iterations != 3)
      continue;
    for (LoopRun& outer : runs_in(*inner.process)) {
      if (outer.loop == &parent->second && outer.samples.back()->entry == 1)
        epochs.emplace(outer.loop, std::move(outer));
    }
  }
  for (auto& [loop, run] : epochs) runs.push_back(std::move(run));
  return runs;
}

/// A DataLoader's calls stand in for a loop that is not seen, and mix the batches of training with those of
/// evaluation. A loop that is seen, and has nearly as many steps, tells the same without that unevenness.
std::vector<LoopRun> without_needless_stand_ins(std::vector<LoopRun> runs) {
  const std::vector<LoopRun> all = runs;
  std::erase_if(runs, [&](const LoopRun& calls) {
    return calls.loop->kind == LoopKind::call && !calls.is_backward() &&
           std::ranges::any_of(all, [&](const LoopRun& loop) {
             if (loop.process != calls.process || loop.is_clock() || loop.loop->kind == LoopKind::call ||
                 loop.role != Role::main || !loop.trains() ||
                 2 * loop.loop->iterations < calls.loop->iterations)
               return false;
             const auto during = std::ranges::upper_bound(calls.samples, loop.end(), {}, &Sample::time);
             return during != calls.samples.begin() &&
                    4 * (*std::prev(during))->iteration >= 3 * calls.loop->iterations;
           });
  });
  return runs;
}

/// The high-water marks a quarter and three quarters of the way through a climb.
std::optional<Window> levels_on(const LoopRun& run, Metric metric, const Trend& trend) {
  const auto most_until = [&](double share) {
    const double step =
        std::lerp(static_cast<double>(trend.onset), static_cast<double>(run.loop->iterations), share);
    const Seconds time =
        (*std::ranges::lower_bound(run.samples, std::llround(step), {}, &Sample::iteration))->time;
    Bytes most = 0;
    for (const Sample& sample : run.recorded().samples) {
      if (sample.time <= time) most = std::max(most, peak_in(sample, metric).value_or(Peak{}).own);
    }
    return most;
  };
  const Bytes lower = most_until(0.25);
  const Bytes upper = most_until(0.75);
  const bool is_seen =
      counts_live_bytes(metric) && !run.is_tree() && lower > 0 && 4 * (upper - lower) > trend.bytes;
  return is_seen ? std::optional(Window{lower, upper, upper - lower}) : std::nullopt;
}

/// A healthy heap takes up to a dozen steps to settle, by chance at up to three times its peak above that.
bool is_heap_settling(const Series& series, const LoopRun& run, Metric metric, const Trend& trend) {
  return metric == Metric::host_reserved && !run.is_clock() && run.loop->iterations < 16 &&
         trend.bytes < 4 * peak_of(series, Metric::host_heap).value_or(Peak{}).own;
}

std::optional<Candidate> candidate_in(const Series& series, const LoopRun& run, Metric metric) {
  const auto readings = readings_of(series, run, metric);
  const auto trend = run.samples.size() < fewest_readings ? trend_of_three(run, metric, readings)
                                                          : trend_in(series, run, metric, readings);
  if (!trend || is_released_by_its_test(run, metric, trend->bytes)) return std::nullopt;
  Finding finding = run.finding(is_reserve(metric) ? Kind::fragmentation : Kind::leak, metric);
  finding.shape = trend->shape;
  if (finding.is_climbing() && is_heap_settling(series, run, metric, *trend)) finding.shape = Shape::plateau;
  finding.bytes = trend->bytes;
  finding.curve = readings;
  const std::int64_t last = run.loop->iterations;
  if (run.loop->kind == LoopKind::clock) {
    if (finding.is_climbing()) {
      finding.bytes_per_second = std::llround(trend->rate * 1000);
      finding.window = levels_on(run, metric, *trend);
    }
  } else {
    finding.onset = trend->onset;
    finding.window = window_on(readings, *trend);
    if (finding.is_climbing()) {
      finding.bytes_per_step = std::llround(trend->rate);
      finding.bytes_per_second = std::llround(
          trend->rate * static_cast<double>(run.samples.back()->iteration) / std::max(1e-9, run.span()));
    }
    if (finding.is_climbing() && metric == Metric::host_shared)
      finding.descriptors_per_step = rate_between(figures_of(run, &Sample::descriptors), trend->onset, last);
    if (metric == Metric::host_pss) {
      const auto processes = trend_of(tree_readings(series, run, &TreeSample::processes));
      if (processes && processes->bytes >= 3) finding.processes_per_step = processes->rate;
    }
  }
  name_tests(finding, run, readings);
  return Candidate{{finding, run.loop->identity(), last, trend->rate, run.role, run, trend->onset,
                    readings.size() < run.samples.size()},
                   run.loop->kind != LoopKind::call && grows_within_entries(run, readings, trend->rate)};
}

/// What the processes under the probe gained by their own account, from that time on.
Bytes resident_gain_since(Seconds time, const Series& series) {
  Bytes gain = 0;
  for (const ProcessSeries& process : series.processes) {
    const auto from = std::ranges::lower_bound(process.samples, time, {}, &Sample::time);
    if (from == process.samples.end()) continue;
    const Bytes before = from == process.samples.begin() ? 0 : std::prev(from)->anonymous;
    gain += std::ranges::max_element(from, process.samples.end(), {}, &Sample::anonymous)->anonymous - before;
  }
  return gain;
}

/// The tree is the backstop for what no process tells of: one that the probe could not enter, processes that
/// pile up, and shared memory that none has mapped.
bool is_news_in_tree(const Growth& growth, const std::vector<Growth>& all, const Series& series) {
  const Finding& finding = growth.finding;
  const bool is_told = std::ranges::any_of(all, [&](const Growth& other) {
    return !other.run.is_tree() && other.finding.metric == finding.metric &&
           2 * other.finding.bytes >= finding.bytes;
  });
  if (is_told || !finding.is_climbing()) return false;
  if (finding.metric != Metric::host_pss) return true;
  constexpr std::int64_t most_of_a_start = 8;
  const auto processes = trend_of(tree_readings(series, growth.run, &TreeSample::processes));
  if (processes && processes->shape == Shape::linear && processes->bytes > most_of_a_start) return true;
  return 2 * resident_gain_since(growth.run.start() + static_cast<double>(growth.onset) / 1000, series) <
         finding.bytes;
}

}  // namespace

std::optional<Trend> trend_in(const Series& series, const LoopRun& run, Metric metric,
                              const std::vector<Reading>& readings) {
  if (is_judged_test_by_test(run, metric)) return trend_over_tests(run, metric, readings);
  const auto trend = trend_of(readings);
  if (trend && is_usual_in_a_suite(run, metric, *trend)) return std::nullopt;
  if ((trend && trend->shape == Shape::linear) || !counts_live_bytes(metric)) return trend;
  const auto hidden = trend_under_scatter(readings, lows_of(series, run, metric));
  return hidden ? hidden : trend;
}

double explanatory_weight(Metric metric, double bytes) { return bytes * info_of(metric).weight; }

std::vector<Growth> growths_in(const Series& series, const std::string& chosen_loop) {
  std::map<std::tuple<const ProcessSeries*, Metric, std::int64_t, Role>, std::vector<Candidate>> rivals;
  const std::vector<LoopRun> judged = loops_to_judge(series, chosen_loop);
  for (const LoopRun& run : chosen_loop.empty() ? with_epochs(without_needless_stand_ins(judged)) : judged) {
    for (const Metric metric : all_metrics) {
      for (const LoopRun& track : for_each_device({run}, metric)) {
        if (auto candidate = candidate_in(series, track, metric))
          rivals[{run.process, metric, track.device, run.role}].push_back(*candidate);
      }
    }
  }
  std::vector<Growth> growths;
  for (auto& [key, candidates] : rivals) {
    // A loop that sees only a sliver of the climb is not the one to count it over.
    Bytes most = 0;
    for (const Candidate& candidate : candidates) {
      if (candidate.growth.finding.shape == Shape::linear)
        most = std::max(most, candidate.growth.finding.bytes);
    }
    std::erase_if(candidates,
                  [&](const Candidate& candidate) { return candidate.growth.finding.bytes < most / 2; });
    growths.push_back(std::ranges::max(candidates, {}, &Candidate::preference).growth);
  }
  const std::vector<Growth> all = growths;
  std::erase_if(growths, [&](const Growth& growth) {
    return growth.run.is_tree() && !is_news_in_tree(growth, all, series);
  });
  std::ranges::stable_sort(growths, std::greater{}, [](const Growth& growth) {
    return explanatory_weight(growth.finding.metric, static_cast<double>(growth.finding.bytes));
  });
  return growths;
}

}  // namespace membisect
