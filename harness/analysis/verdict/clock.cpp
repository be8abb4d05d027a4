#include "harness/analysis/verdict/clock.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "harness/analysis/verdict/readings.hpp"
#include "harness/analysis/verdict/trend.hpp"

namespace membisect {
namespace {

constexpr int intervals = 100;

/// The probe takes a sample this often while a process allocates.
constexpr Seconds usual_pause = 0.02;

using Samples = std::span<const Sample>;
using Period = std::pair<Seconds, Seconds>;

/// The end of a step that was not sampled belongs to the loop too.
std::vector<Period> periods_in(const std::vector<LoopRun>& loops) {
  std::vector<Period> periods;
  for (const LoopRun& run : loops) {
    for (std::size_t at = 1; at < run.samples.size(); ++at) {
      const Sample& from = *run.samples[at - 1];
      const Sample& to = *run.samples[at];
      const bool is_one_pass = from.entry == to.entry && run.loop->kind != LoopKind::call;
      if (is_one_pass || to.time - from.time <= run.span() / 5) periods.emplace_back(from.time, to.time);
    }
    const Sample& last = *run.samples.back();
    const Sample& before = *run.samples[run.samples.size() - 2];
    const Seconds pause = std::min(last.time - before.time, run.span() / 4);
    const auto steps = static_cast<double>(run.process->has_exited ? last.iteration - before.iteration : 1);
    periods.emplace_back(last.time, last.time + 2 * pause / std::max(1.0, steps));
  }
  std::ranges::sort(periods);
  return periods;
}

/// The interpreter's own start climbs steadily, and on a busy machine it takes long enough to look like a
/// leak. It is over once the agent has set its own memory apart. A program that embeds Python may work before
/// that.
Seconds end_of_start_up(const ProcessSeries& process) {
  constexpr Bytes most_of_a_start = 32 * mib;
  const auto first = std::ranges::find_if(process.samples, [](const Sample& sample) {
    return sample.import_heap > 0 || sample.heap > most_of_a_start;
  });
  return first != process.samples.end() && first->import_heap > 0 ? first->time : -HUGE_VAL;
}

/// For each sample, how long the process had worked by then. Importing is no work, nor is waiting: a server's
/// leak does not level off because its requests have stopped.
std::vector<Seconds> working_times(Samples samples) {
  const auto is_import = [&](std::size_t at) {
    return samples[at].import_heap != samples[at - 1].import_heap;
  };
  const auto busy_in = [&](std::size_t at) {
    return static_cast<double>(samples[at].busy - samples[at - 1].busy);
  };
  Seconds all = 0;
  double busy = 0;
  for (std::size_t at = 1; at < samples.size(); ++at) {
    if (is_import(at)) continue;
    all += samples[at].time - samples[at - 1].time;
    busy += busy_in(at);
  }
  std::vector<Seconds> times{0};
  for (std::size_t at = 1; at < samples.size(); ++at) {
    const Seconds length = samples[at].time - samples[at - 1].time;
    const bool is_idle = 20 * busy_in(at) * all < busy * length;
    times.push_back(times.back() + (is_import(at) || is_idle ? std::min(length, usual_pause) : length));
  }
  return times;
}

/// A program frees what it held as its main function returns.
Samples without_teardown(Samples samples) {
  const auto held = [](const Sample& sample) {
    Bytes bytes = sample.heap + std::max<Bytes>(0, sample.shared);
    for (const DeviceSample& device : sample.devices) bytes += device.allocated;
    return bytes;
  };
  const Seconds late = std::lerp(samples.front().time, samples.back().time, 0.9);
  auto from = std::ranges::lower_bound(samples, late, {}, &Sample::time);
  const auto fullest =
      std::ranges::max_element(from - (from == samples.begin() ? 0 : 1), samples.end(), {}, held);
  const bool is_released =
      10 * (held(*fullest) - held(samples.back())) > held(*fullest) - held(samples.front());
  return is_released ? Samples(samples.begin(), fullest + 1) : samples;
}

/// A sample falls anywhere in a step, so an interval is given the least that was in use during it.
Sample lowest_of(const Sample& before, Sample next) {
  next.heap = std::min(before.heap, next.heap_low);
  next.tensors = std::min(before.tensors, next.tensors_low);
  next.heap_peak = std::max(before.heap_peak, next.heap_peak);
  next.tensors_peak = std::max(before.tensors_peak, next.tensors_peak);
  for (DeviceSample& device : next.devices) {
    const DeviceSample earlier =
        before.device(device.index) == nullptr ? device : *before.device(device.index);
    device.allocated = std::min(earlier.allocated, device.allocated_low);
    device.allocated_peak = std::max(earlier.allocated_peak, device.allocated_peak);
    if (device.external == unmeasured) device.external = earlier.external;
    if (device.unattributed == unmeasured) device.unattributed = earlier.unattributed;
  }
  return next;
}

LoopRun as_loop(const ProcessSeries& process, std::vector<Sample> samples, Seconds length) {
  auto made = std::make_shared<ProcessSeries>(ProcessSeries{.pid = process.pid,
                                                            .forked_from = process.forked_from,
                                                            .rank = process.rank,
                                                            .python_version = process.python_version,
                                                            .samples = std::move(samples),
                                                            .is_worker = process.is_worker});
  // Steps must increase, however brief it is.
  const double milliseconds = std::max(1000 * length, static_cast<double>(intervals));
  for (std::size_t at = 0; at < made->samples.size(); ++at) {
    Sample& sample = made->samples[at];
    sample.loop = 0;
    sample.iteration = std::llround(milliseconds * static_cast<double>(at + 1) / intervals);
    sample.entry = 1;
  }
  made->loops[0] = {LoopKind::clock, "", "clock", 0, made->samples.back().iteration};
  LoopRun run = runs_in(*made).front();
  run.resampled = made;
  return run;
}

LoopRun resampled(const ProcessSeries& process, Samples samples, Seconds silence) {
  const std::vector<Seconds> times = working_times(samples);
  const Seconds length = times.back() + silence;
  std::vector<Sample> made;
  std::size_t next = 1;
  for (int interval = 1; interval <= intervals; ++interval) {
    const Seconds time = length * interval / intervals;
    Sample lowest = samples[next - 1];
    for (bool is_first = true; next < samples.size() && (times[next] <= time || interval == intervals);
         ++next, is_first = false) {
      lowest = lowest_of(is_first ? samples[next] : lowest, samples[next]);
    }
    lowest.time = samples[next - 1].time + time - times[next - 1];
    made.push_back(std::move(lowest));
  }
  LoopRun run = as_loop(process, std::move(made), length);
  run.stretch = {&process, samples.size()};
  return run;
}

/// Only those of the process that lasts longest, since the imports of processes that pile up are their leak.
Bytes imports_at(Seconds time, const Series& series) {
  const auto longest = std::ranges::max_element(series.processes, {}, [](const ProcessSeries& process) {
    return process.samples.empty() ? 0 : process.samples.back().time - process.samples.front().time;
  });
  if (longest == series.processes.end()) return 0;
  const auto next = std::ranges::upper_bound(longest->samples, time, {}, &Sample::time);
  return next == longest->samples.begin() ? 0 : std::prev(next)->import_anonymous;
}

}  // namespace

std::vector<LoopRun> stretches_outside(const std::vector<LoopRun>& loops, const ProcessSeries& process,
                                       const Series& series) {
  const bool was_replaced = std::ranges::any_of(series.processes, [&](const ProcessSeries& other) {
    return other.pid == process.pid && &other > &process;
  });
  std::vector<LoopRun> stretches;
  const auto add = [&](Seconds start, Seconds end) {
    const auto first = std::ranges::lower_bound(process.samples, start, {}, &Sample::time);
    Samples samples(first, std::ranges::upper_bound(first, process.samples.end(), end, {}, &Sample::time));
    if (samples.empty() || (samples.size() < 3 && !loops.empty())) return;
    const bool is_last = &samples.back() == &process.samples.back();
    // A worker ends without a word.
    const bool was_stopped =
        is_last && series.cut_at && !process.has_exited && !was_replaced && !process.is_worker;
    if (is_last && !was_stopped && !series.load_began) samples = without_teardown(samples);
    stretches.push_back(resampled(process, samples, was_stopped ? *series.cut_at - samples.back().time : 0));
  };
  Seconds covered_until = std::max(end_of_start_up(process), series.load_began.value_or(-HUGE_VAL));
  for (const auto& [start, end] : periods_in(loops)) {
    if (start > covered_until) add(covered_until, start);
    covered_until = std::max(covered_until, end);
  }
  add(covered_until, HUGE_VAL);
  return stretches;
}

std::optional<LoopRun> tree_clock(const Series& series) {
  if (series.tree.size() < fewest_readings) return std::nullopt;
  const Seconds start = series.load_began.value_or(series.tree.front().time);
  const Seconds length = (series.cut_at || series.load_began ? 1 : 0.9) * (series.tree.back().time - start);
  if (length < 0.9 * shortest_clock) return std::nullopt;
  std::vector<Sample> samples;
  for (int interval = 1; interval <= intervals; ++interval) {
    const Seconds time = start + length * interval / intervals;
    samples.push_back({.time = time, .import_anonymous = imports_at(time, series)});
  }
  return as_loop({}, std::move(samples), length);
}

}  // namespace membisect
