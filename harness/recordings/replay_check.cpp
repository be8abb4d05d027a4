#include "harness/recordings/replay_check.hpp"

#include <algorithm>

#include "harness/analysis/verdict/loop_runs.hpp"
#include "harness/analysis/verdict/peaks.hpp"

namespace membisect {
namespace {

/// Below this, a difference is a few scalars and no part of any finding.
constexpr Bytes negligible = 16 * kib;

bool is_close(Bytes original, Bytes replay) {
  return std::abs(replay - original) <= std::max(original / 50, negligible);
}

Bytes held_in(const Sample& sample, Metric metric) {
  if (metric == Metric::cpu_tensors) return std::max<Bytes>(sample.tensors, 0);
  Bytes bytes = 0;
  for (const DeviceSample& device : sample.devices) bytes += device.allocated;
  return bytes;
}

struct StepFigures {
  Bytes peak = 0;
  std::map<std::int64_t, Bytes> at_step;
};

StepFigures course_of(const ProcessSeries& process, std::int64_t loop, Metric metric,
                      std::int64_t last_step) {
  StepFigures course;
  for (const Sample& sample : process.samples) {
    course.peak = std::max(course.peak, peak_in(sample, metric).value_or(Peak{}).total);
    if (sample.loop != loop) continue;
    course.at_step[sample.iteration] = held_in(sample, metric);
    if (sample.iteration >= last_step) break;
  }
  return course;
}

Agreement agreement_of(const StepFigures& original, const StepFigures& replay, Metric metric) {
  Agreement agreement{metric, {}, original.peak, replay.peak};
  agreement.is_close = is_close(original.peak, replay.peak);
  Bytes worst = -1;
  for (const auto& [step, bytes] : original.at_step) {
    const auto found = replay.at_step.find(step);
    if (found == replay.at_step.end()) continue;
    agreement.is_close = agreement.is_close && is_close(bytes, found->second);
    if (std::abs(found->second - bytes) < worst) continue;
    worst = std::abs(found->second - bytes);
    std::tie(agreement.worst_step, agreement.original_at_worst, agreement.replay_at_worst) =
        std::tie(step, bytes, found->second);
  }
  return agreement;
}

}  // namespace

std::optional<recording::StepChoice> choose_steps(const Series& series, const TrialSpec& trial_spec) {
  const auto run = step_loop(series, trial_spec.step_loop);
  if (!run || run->loop->kind == LoopKind::clock) return std::nullopt;
  recording::StepChoice choice{run->process->pid, {}, trial_spec.steps};
  for (const ProcessSeries& process : series.processes) {
    for (const auto& [id, loop] : process.loops) {
      if (loop.place() == run->loop->place()) choice.loops[process.pid] = id;
    }
  }
  return choice;
}

std::vector<Agreement> compare_replay(const Series& original, const recording::StepChoice& choice,
                                      const Series& replay, std::int64_t steps, bool is_whole) {
  std::vector<Agreement> agreements;
  const std::int64_t last_step = is_whole ? std::numeric_limits<std::int64_t>::max() : steps;
  for (const ProcessSeries& player : replay.processes) {
    const auto loop =
        std::ranges::find_if(player.loops, [](const auto& each) { return each.second.function == "play"; });
    const auto recorded = std::ranges::find_if(original.processes, [&](const ProcessSeries& process) {
      const bool is_it = player.rank < 0 ? process.pid == choice.process : process.rank == player.rank;
      return is_it && !process.is_worker && choice.loops.contains(process.pid);
    });
    if (loop == player.loops.end() || recorded == original.processes.end()) continue;
    for (const Metric metric : {Metric::cuda_allocated, Metric::cpu_tensors}) {
      Agreement agreement =
          agreement_of(course_of(*recorded, choice.loops.at(recorded->pid), metric, last_step),
                       course_of(player, loop->first, metric, last_step), metric);
      if (player.rank >= 0) agreement.rank = player.rank;
      if (agreement.original_peak > 0 || agreement.replay_peak > 0) agreements.push_back(agreement);
    }
  }
  std::ranges::stable_sort(agreements, {}, &Agreement::rank);
  return agreements;
}

}  // namespace membisect
