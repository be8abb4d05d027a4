#include "harness/verdict/growth.hpp"

#include <algorithm>
#include <cmath>

#include "harness/verdict/trend.hpp"

namespace membisect {
namespace {

std::vector<Reading> readings_of(const LoopRun& run, const auto& bytes_in) {
  std::vector<Reading> readings;
  readings.reserve(run.samples.size());
  for (const Sample* sample : run.samples) readings.push_back({sample->iteration, bytes_in(*sample)});
  return readings;
}

/// Places the samples of the whole process tree on a loop's iterations.
std::vector<Reading> tree_readings(const Series& series, const LoopRun& run, Bytes TreeSample::*figure) {
  std::vector<Reading> readings;
  for (const TreeSample& sample : series.tree) {
    const auto next = std::ranges::upper_bound(run.samples, sample.time, {}, &Sample::time);
    if (next == run.samples.begin() || next == run.samples.end()) continue;
    const Sample& latest = **std::prev(next);
    if (readings.empty() || readings.back().step < latest.iteration)
      readings.push_back({latest.iteration, sample.*figure - latest.import_anonymous});
  }
  return readings;
}

/// Pages also become resident when memory that the program had all along is filled, or copied after a fork.
/// That is no growth, and shows in mappings that stay as they were.
bool is_newly_mapped(const std::vector<Reading>& resident, const std::vector<Reading>& mapped) {
  if (resident.size() < fewest_readings) return false;
  const std::size_t from = resident.size() / 4;
  return 2 * (mapped.back().bytes - mapped[from].bytes) >= resident.back().bytes - resident[from].bytes;
}

/// The readings of a metric over a loop; none when it was not measured there.
std::vector<Reading> track(const Series& series, const LoopRun& run, Metric metric) {
  if (metric == Metric::host_heap) return readings_of(run, [](const Sample& sample) { return sample.heap; });
  if (metric == Metric::cpu_tensors) {
    if (run.samples.back()->tensors == unmeasured) return {};
    return readings_of(run, [](const Sample& sample) { return std::max<Bytes>(0, sample.tensors); });
  }
  if (run.samples.back()->anonymous == unmeasured) return {};
  // The tree is sampled more coarsely than the process, so it is used only where it shows more.
  auto own =
      readings_of(run, [](const Sample& sample) { return sample.anonymous - sample.import_anonymous; });
  if (!is_newly_mapped(own, readings_of(run, [](const Sample& sample) { return sample.mapped; }))) {
    for (Reading& reading : own) reading.bytes = 0;
  }
  auto tree = tree_readings(series, run, &TreeSample::private_pss);
  if (series.processes.size() < 2 || !is_newly_mapped(tree, tree_readings(series, run, &TreeSample::mapped)))
    return own;
  const std::int64_t last = run.loop->iterations;
  return rate_between(tree, 0, last) > 1.5 * rate_between(own, 0, last) ? tree : own;
}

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

std::optional<Candidate> candidate_in(const Series& series, const LoopRun& run, Metric metric) {
  const auto readings = track(series, run, metric);
  const auto trend = trend_of(readings);
  if (!trend) return std::nullopt;
  Finding finding{Kind::leak, trend->shape, metric};
  if (run.process->rank >= 0) finding.rank = run.process->rank;
  finding.process = run.is_in_worker() ? "worker" : "main";
  finding.bytes = trend->bytes;
  if (trend->shape == Shape::linear) finding.bytes_per_step = std::llround(trend->rate);
  finding.step = run.loop->place();
  finding.onset = trend->onset;
  return Candidate{{finding, run.loop->identity(), run.loop->iterations, trend->rate, run.role},
                   run.loop->kind != LoopKind::call && grows_within_entries(run, readings, trend->rate)};
}

}  // namespace

double explanatory_weight(Metric metric, double bytes) {
  return bytes / std::pow(2, static_cast<int>(metric));
}

std::vector<Growth> growths_in(const Series& series, const std::string& chosen_loop) {
  std::map<std::tuple<const ProcessSeries*, Metric, Role>, std::vector<Candidate>> rivals;
  for (const LoopRun& run : loops_to_judge(series, chosen_loop)) {
    for (const Metric metric : all_metrics) {
      if (auto candidate = candidate_in(series, run, metric))
        rivals[{run.process, metric, run.role}].push_back(*candidate);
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
  for (const LoopRun& run : runs) {
    const auto readings = track(series, run, growth.finding.metric);
    if (run.loop->line != line || readings.empty()) continue;
    const double rate = rate_between(readings, onset, growth.iterations);
    if (highest && rate <= highest->rate) continue;
    const auto trend = trend_of(readings);
    highest = Pace{rate, trend && trend->shape == Shape::linear};
  }
  return highest;
}

}  // namespace membisect
