#include "bisect/trial_limits.hpp"

#include <algorithm>

#include "harness/verdict/loop_runs.hpp"

namespace membisect {
namespace {

/// A loop that was over long before the trial was stopped says nothing of how much was watched.
bool lasted(const LoopRun& loop, const Series& series) {
  Seconds end = loop.end();
  for (const ProcessSeries& process : series.processes) {
    if (!process.samples.empty()) end = std::max(end, process.samples.back().time);
  }
  return end - loop.end() <= std::max(1.0, loop.span());
}

}  // namespace

Limits first_limits(Limits asked) {
  asked.until_settled = !asked.steps && !asked.duration;
  return asked;
}

Limits limits_like(const Trial& bad, Limits first) {
  Limits limits = std::move(first);
  limits.until_settled = false;
  // A release that hangs must not hang the search.
  if (!limits.timeout) limits.timeout = std::max(600.0, 10 * bad.seconds);
  auto loop = step_loop(bad.series, limits.step_loop);
  if (loop && limits.step_loop.empty() && !lasted(*loop, bad.series)) loop.reset();
  if (bad.ending == Ending::oom && !limits.steps && !limits.duration) {
    // Well past the step at which the bad end gave out. The job itself may be meant to run for days.
    if (loop) {
      limits.steps = 2 * loop->loop->iterations + 20;
      limits.step_loop = loop->loop->identity();
    }
    limits.until_settled = !loop;
  }
  if (bad.ending != Ending::settled && bad.ending != Ending::duration) return limits;
  if (loop && loop->loop->iterations > 0) {
    limits.steps = loop->loop->iterations;
    limits.step_loop = loop->loop->identity();
    limits.duration.reset();
  } else if (!limits.duration) {
    limits.duration = bad.seconds;
  }
  return limits;
}

}  // namespace membisect
