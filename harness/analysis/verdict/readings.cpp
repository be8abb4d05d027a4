#include "harness/analysis/verdict/readings.hpp"

#include <algorithm>
#include <cmath>

#include "harness/analysis/verdict/trend.hpp"

namespace membisect {
namespace {

std::vector<Reading> over_loop(const LoopRun& run, const auto& bytes_in) {
  std::vector<Reading> readings;
  readings.reserve(run.samples.size());
  for (const Sample* sample : run.samples) readings.push_back({sample->iteration, bytes_in(*sample)});
  return readings;
}

/// Whether `whole` rose by at least half as much as `part`, once the start was over.
bool keeps_up(const std::vector<Reading>& whole, const std::vector<Reading>& part) {
  if (part.size() < fewest_readings) return false;
  const std::size_t from = part.size() / 4;
  return 2 * (whole.back().bytes - whole[from].bytes) >= part.back().bytes - part[from].bytes;
}

std::vector<Reading> zeroed(std::vector<Reading> readings) {
  for (Reading& reading : readings) reading.bytes = 0;
  return readings;
}

std::vector<Reading> resident(const LoopRun& run) {
  return over_loop(run, [](const Sample& sample) { return sample.anonymous - sample.import_anonymous; });
}

/// A heap that follows its peak is not fragmented, nor is one that has given its holes' pages back.
std::vector<Reading> unusable(const LoopRun& run) {
  const Sample* next = run.samples.front() + 1;
  Bytes most_in_use = run.samples.front()->heap;
  const auto slack = over_loop(run, [&](const Sample& sample) {
    for (; next <= &sample; ++next) most_in_use = std::max(most_in_use, next->heap_peak);
    return std::max<Bytes>(0, sample.reserved - sample.import_heap - most_in_use);
  });
  return keeps_up(resident(run), slack) ? slack : zeroed(slack);
}

/// The most so far, since the allocator gives all of it back whenever the GPU is full, and then starts
/// again.
std::vector<Reading> unusable_on_device(const LoopRun& run) {
  const Sample* next = run.process->samples.data();
  Bytes most_allocated = 0;
  Bytes most_reserved = 0;
  Bytes most_unusable = 0;
  return over_loop(run, [&](const Sample& sample) {
    for (; next <= &sample; ++next) {
      const DeviceSample* device = next->device(run.device);
      if (device == nullptr) continue;
      most_allocated = std::max(most_allocated, device->allocated_peak);
      most_reserved = std::max(most_reserved, device->reserved_peak);
    }
    return most_unusable = std::max(most_unusable, most_reserved - most_allocated);
  });
}

/// A sum over processes is far off if one forks while they are read, as it often does where they pile up.
/// Their number is exact, so each counts for what one typically adds.
void spread_over(const std::vector<Reading>& counts, std::vector<Reading>& tree) {
  const std::size_t stride = 1 + tree.size() / 64;
  std::vector<double> sizes;
  for (std::size_t last = tree.size(); last > 0; last -= std::min(last, stride)) {
    const std::size_t to = last - 1;
    for (std::size_t from = 0; from < to; ++from) {
      const std::int64_t more = counts[to].bytes - counts[from].bytes;
      // What the program took before the first of them came is not theirs.
      if (more > 0 && counts[from + 1].bytes > counts.front().bytes)
        sizes.push_back(static_cast<double>(tree[to].bytes - tree[from].bytes) / static_cast<double>(more));
    }
  }
  const Bytes first = tree.front().bytes;
  const Bytes each = std::llround(median(sizes));
  for (std::size_t at = 0; at < tree.size(); ++at)
    tree[at].bytes = first + each * (counts[at].bytes - counts.front().bytes);
}

/// Pages also become resident when memory that the program had all along is filled, or copied after a fork.
/// That is no growth, and shows in mappings that stay as they were.
std::vector<Reading> newly_resident(const Series& series, const LoopRun& run) {
  const bool has_own = run.samples.back()->anonymous != unmeasured;
  auto own = resident(run);
  if (!has_own || !keeps_up(figures_of(run, &Sample::mapped), own)) own = zeroed(own);
  // The tree is sampled more coarsely than the process, so it is used only where it shows more.
  auto tree = tree_readings(series, run, &TreeSample::private_pss);
  for (Reading& reading : tree) {
    reading.bytes -=
        (*std::ranges::lower_bound(run.samples, reading.step, {}, &Sample::iteration))->import_anonymous;
  }
  const bool has_others =
      (series.processes.size() > 1 && !run.is_in_worker() && !run.is_clock()) || run.is_tree();
  const std::int64_t last = run.loop->iterations;
  const auto counts = tree_readings(series, run, &TreeSample::processes);
  const bool pile_up = has_others && counts.size() > 2 && gains_processes(counts) &&
                       counts.back().bytes > counts[counts.size() / 2].bytes;
  // Its own figure would pass for the whole.
  if (pile_up && counts.size() < fewest_readings) return {};
  if (pile_up) spread_over(counts, tree);
  // Imports can take most of the tree's time, so that its typical rate is none.
  const bool shows_more =
      (pile_up && run.is_tree()) || rate_between(tree, 0, last) > 1.5 * rate_between(own, 0, last);
  if (has_others && shows_more && keeps_up(tree_readings(series, run, &TreeSample::mapped), tree))
    return tree;
  return has_own ? own : std::vector<Reading>{};
}

/// What no process has mapped shows only from outside.
std::vector<Reading> shared_over(const Series& series, const LoopRun& run) {
  auto own =
      run.samples.back()->shared == unmeasured ? std::vector<Reading>{} : figures_of(run, &Sample::shared);
  if (run.is_in_worker() || (run.is_clock() && !run.is_tree())) return own;
  auto tree = tree_readings(series, run, &TreeSample::shared);
  const std::int64_t last = run.loop->iterations;
  return rate_between(tree, 0, last) > 1.5 * rate_between(own, 0, last) ? tree : own;
}

}  // namespace

Bytes live_bytes(const Sample& sample, Metric metric, std::int64_t device) {
  if (metric == Metric::cuda_allocated)
    return sample.device(device) == nullptr ? 0 : sample.device(device)->allocated;
  const auto level = info_of(metric).level;
  return level == &Sample::heap ? sample.heap : std::max<Bytes>(0, sample.*level);
}

std::vector<Reading> figures_of(const LoopRun& run, std::int64_t Sample::*figure) {
  return over_loop(run, [&](const Sample& sample) { return sample.*figure; });
}

std::vector<Reading> nvml_readings(const LoopRun& run, Bytes DeviceSample::*figure) {
  // NVML is asked at the samples of any loop, and not at all of them.
  std::vector<Reading> readings;
  const Sample* next = run.samples.front();
  for (const Sample* sample : run.samples) {
    Bytes least = unmeasured;
    for (; next <= sample; ++next) {
      const DeviceSample* device = next->device(run.device);
      if (device != nullptr && device->*figure != unmeasured)
        least = least == unmeasured ? device->*figure : std::min(least, device->*figure);
    }
    if (least != unmeasured) readings.push_back({sample->iteration, least});
  }
  return readings;
}

std::vector<Reading> tree_readings(const Series& series, const LoopRun& run,
                                   std::int64_t TreeSample::*figure) {
  std::vector<Reading> readings;
  for (const TreeSample& sample : series.tree) {
    const auto next = std::ranges::upper_bound(run.samples, sample.time, {}, &Sample::time);
    if (next == run.samples.begin() || next == run.samples.end()) continue;
    const std::int64_t step = (*std::prev(next))->iteration;
    if (readings.empty() || readings.back().step < step) readings.push_back({step, sample.*figure});
  }
  return readings;
}

bool gains_processes(const std::vector<Reading>& counts) {
  // The tree is read whenever it has more processes than ever, so even a passing one shows.
  return counts.back().bytes >= counts.front().bytes + 3;
}

std::vector<Reading> readings_of(const Series& series, const LoopRun& run, Metric metric) {
  const Sample& last = *run.samples.back();
  if (!is_meaningful(series, metric)) return {};
  if (metric == Metric::cuda_reserved) return unusable_on_device(run);
  if (metric == Metric::cuda_external) return nvml_readings(run, &DeviceSample::external);
  if (metric == Metric::host_pss) return newly_resident(series, run);
  if (metric == Metric::host_reserved)
    return last.reserved == unmeasured ? std::vector<Reading>{} : unusable(run);
  if (metric == Metric::host_shared) return shared_over(series, run);
  const auto level = info_of(metric).level;
  if (run.is_tree() || (level != &Sample::heap && last.*level == unmeasured)) return {};
  return over_loop(run, [&](const Sample& sample) { return live_bytes(sample, metric, run.device); });
}

std::vector<Reading> lows_of(const Series& series, const LoopRun& run, Metric metric) {
  std::vector<Reading> lows = readings_of(series, run, metric);
  if (run.is_clock() || lows.size() != run.samples.size()) return lows;
  const auto low_in = [&](const Sample& sample) {
    if (metric == Metric::cuda_allocated && sample.device(run.device) != nullptr)
      return sample.device(run.device)->allocated_low;
    if (metric == Metric::cpu_tensors) return sample.tensors_low;
    return metric == Metric::host_heap ? sample.heap_low : INT64_MAX;
  };
  for (std::size_t at = 1; at < lows.size(); ++at) {
    for (const Sample* sample = run.samples[at - 1] + 1; sample <= run.samples[at]; ++sample) {
      if (low_in(*sample) > 0) lows[at].bytes = std::min(lows[at].bytes, low_in(*sample));
    }
  }
  return lows;
}

}  // namespace membisect
