#include "harness/verdict/growth.hpp"

#include <algorithm>
#include <cmath>

#include "harness/verdict/readings.hpp"
#include "harness/verdict/trend.hpp"
#include "harness/verdict/window.hpp"

namespace membisect {
namespace {

/// Whether an inner loop's iterations each add their share, rather than something between its entries.
bool grows_within_entries(const LoopRun& run, const std::vector<Reading>& readings, double rate) {
  if (run.samples.back()->entry <= 1) return true;
  if (run.iterations_per_entry() < 4 || readings.size() != run.samples.size()) return false;
  std::vector<double> rates;
  for (std::size_t at = 1; at < readings.size(); ++at) {
    if (run.samples[at]->entry != run.samples[at - 1]->entry) continue;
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
  [[nodiscard]] auto standing() const {
    const bool is_linear = growth.finding.shape == Shape::linear;
    return std::tuple(is_linear, owns_growth, owns_growth ? growth.iterations : -growth.iterations);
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
    if (inner.role != Role::main || parent == inner.process->loops.end() || parent->second.iterations != 3)
      continue;
    for (LoopRun& outer : runs_in(*inner.process)) {
      if (outer.loop == &parent->second && outer.samples.back()->entry == 1)
        epochs.emplace(outer.loop, std::move(outer));
    }
  }
  for (auto& [loop, run] : epochs) runs.push_back(std::move(run));
  return runs;
}

std::optional<Candidate> candidate_in(const Series& series, const LoopRun& run, Metric metric) {
  const auto readings = readings_of(series, run, metric);
  const auto trend =
      run.samples.size() < fewest_readings ? trend_of_three(run, metric, readings) : trend_of(readings);
  if (!trend) return std::nullopt;
  Finding finding = run.finding(is_reserve(metric) ? Kind::fragmentation : Kind::leak, metric);
  finding.shape = trend->shape;
  finding.bytes = trend->bytes;
  finding.curve = readings;
  const std::int64_t last = run.loop->iterations;
  if (run.loop->kind == LoopKind::clock) {
    if (finding.is_climbing()) finding.bytes_per_second = std::llround(trend->rate * 1000);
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
  return Candidate{{finding, run.loop->identity(), last, trend->rate, run.role, run},
                   run.loop->kind != LoopKind::call && grows_within_entries(run, readings, trend->rate)};
}

}  // namespace

double explanatory_weight(Metric metric, double bytes) {
  // A card has less to spare than its host.
  if (is_on_device(metric)) return bytes * (metric == Metric::cuda_reserved ? 2 : 4);
  // Many a leak leaves holes of several times its size, and is still the thing to mend.
  if (metric == Metric::host_reserved) return bytes / 16;
  if (metric == Metric::host_pss) return bytes / 4;
  return metric == Metric::host_heap ? bytes / 2 : bytes;
}

std::vector<Growth> growths_in(const Series& series, const std::string& chosen_loop) {
  std::map<std::tuple<const ProcessSeries*, Metric, std::int64_t, Role>, std::vector<Candidate>> rivals;
  const std::vector<LoopRun> judged = loops_to_judge(series, chosen_loop);
  for (const LoopRun& run : chosen_loop.empty() ? with_epochs(judged) : judged) {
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
    growths.push_back(std::ranges::max(candidates, {}, &Candidate::standing).growth);
  }
  std::ranges::stable_sort(growths, std::greater{}, [](const Growth& growth) {
    return explanatory_weight(growth.finding.metric, static_cast<double>(growth.finding.bytes));
  });
  return growths;
}

std::optional<Pace> pace_like(const Growth& growth, const Series& series) {
  const std::int64_t onset = growth.finding.onset.value_or(0);
  std::vector<LoopRun> runs = loops_to_judge(series, growth.loop);
  std::erase_if(runs, [&](const LoopRun& run) {
    return run.loop->iterations < onset + (growth.iterations - onset) / 2;
  });
  if (runs.empty()) return std::nullopt;
  // A library's function can hold several loops, which share an identity.
  const auto distance = [&](const LoopRun& run) {
    return std::abs(run.loop->iterations - growth.iterations);
  };
  const std::int64_t line = std::ranges::min(runs, {}, distance).loop->line;
  std::optional<Pace> highest;
  for (const LoopRun& run : for_each_device(runs, growth.finding.metric)) {
    const auto readings = readings_of(series, run, growth.finding.metric);
    if (run.loop->line != line || readings.empty()) continue;
    const double rate = rate_between(readings, onset, growth.iterations);
    if (highest && rate <= highest->rate) continue;
    const auto trend = trend_of(readings);
    highest = Pace{rate, trend && trend->shape == Shape::linear};
  }
  return highest;
}

}  // namespace membisect
