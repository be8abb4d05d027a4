#include "harness/runner/monitor.hpp"

#include <algorithm>

#include "harness/runner/tree_memory.hpp"
#include "harness/system/process.hpp"
#include "harness/verdict/judge.hpp"
#include "harness/verdict/loop_runs.hpp"

namespace membisect {
namespace {

// A job that may run for hours is judged after a minute, and at each doubling.
constexpr Seconds first_verdict = 60;

// A loop that gets through the steps asked for faster than this may only be preparing the data.
constexpr Seconds least_span_of_steps = 2;

}  // namespace

Monitor::Monitor(fs::path series_file, Limits limits)
    : series_file_(std::move(series_file)),
      limits_(std::move(limits)),
      started_(monotonic_seconds()),
      next_verdict_(first_verdict) {}

const Series& Monitor::catch_up() {
  const std::string text = read_file(series_file_, bytes_read_).value_or("");
  bytes_read_ += text.size();
  reader_.feed(text);
  return reader_.series();
}

std::optional<Seconds> Monitor::poll(pid_t ancestor) {
  const Seconds now = monotonic_seconds();
  if (now >= next_tree_sample_) {
    const TreeSample sample = measure_tree(ancestor);
    if (sample.pss > 0) append_to_file(series_file_, tree_line(sample));
    // Reading a process's page tables holds up its page faults, so it is kept to 2% of the time.
    next_tree_sample_ = now + std::max({0.02, 50 * (monotonic_seconds() - now), (now - started_) / 256});
  }
  stopped_for_ = reason_to_stop(now - started_);
  stopped_at_ = now;
  return stopped_for_ ? std::nullopt : std::optional(next_tree_sample_ - now);
}

std::optional<Seconds> Monitor::time_of_last_step(Seconds least_span) const {
  const auto loop = limits_.steps ? step_loop(reader_.series(), limits_.step_loop) : std::nullopt;
  if (!loop || loop->span() < least_span) return std::nullopt;
  const auto last =
      std::ranges::lower_bound(loop->samples, limits_.steps.value_or(0), {}, &Sample::iteration);
  return last == loop->samples.end() ? std::nullopt : std::optional((*last)->time);
}

std::optional<Ending> Monitor::reason_to_stop(Seconds elapsed) {
  if (limits_.steps) catch_up();
  if (time_of_last_step(limits_.step_loop.empty() ? least_span_of_steps : 0)) return Ending::steps;
  if (limits_.duration && elapsed >= *limits_.duration) return Ending::duration;
  if (limits_.timeout && elapsed >= *limits_.timeout) return Ending::timeout;
  if (limits_.until_settled && elapsed >= next_verdict_) {
    next_verdict_ = std::min(2 * next_verdict_, longest_watch);
    const Judgement so_far = judge({.series = catch_up()}, {.step_loop = limits_.step_loop});
    if (elapsed >= longest_watch || so_far.verdict == Verdict::grows) return Ending::settled;
  }
  return std::nullopt;
}

std::optional<Ending> Monitor::finish() {
  catch_up();
  if (const auto last_step = time_of_last_step(0)) {
    stopped_for_ = Ending::steps;
    stopped_at_ = *last_step;
  }
  if (stopped_for_) append_to_file(series_file_, cut_line(stopped_at_));
  return stopped_for_;
}

}  // namespace membisect
