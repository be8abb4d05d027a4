#include "bisect/search/short_trial.hpp"

#include <algorithm>
#include <cmath>

#include "harness/analysis/series/series_format.hpp"

namespace membisect {
namespace {

constexpr std::int64_t fewest_short_steps = 8;
constexpr std::int64_t fewest_steps_for_peak = 2;  // the optimizer has its state from the second on
constexpr Seconds least_saving = 3;

/// So that it stands well clear of what a program's start leaves behind.
Bytes least_part_of(Bytes growth) {
  return std::min(growth / 2, std::clamp(growth / 16, 256 * kib, 4 * mib));
}

/// As if it had been asked for that many steps.
std::optional<Trial> stopped_after(const Trial& trial, const std::string& loop, std::int64_t steps) {
  const auto run = step_loop(trial.series, loop);
  if (!run) return std::nullopt;
  const auto last = time_of_step(steps, *run, trial.series);
  if (!last) return std::nullopt;
  Trial stopped = trial;
  stopped.ending = Ending::steps;
  stopped.problem.clear();
  stopped.seconds -= run->samples.back()->time - *last;
  cut_series(stopped.series, *last);
  return stopped;
}

bool shows_the_same(const Signature& part, const Signature& whole) {
  const auto subject = [](const Finding& one) {
    return std::tie(one.kind, one.metric, one.step, one.process);
  };
  const double slack = (whole.bad_level - whole.good_level) / 20;
  return subject(part.finding) == subject(whole.finding) &&
         std::abs(part.bad_level - whole.bad_level) <= slack &&
         std::abs(part.good_level - whole.good_level) <= slack;
}

}  // namespace

std::optional<ShortTrial> find_short_trial(const Signature& whole, const Trial& good, const Trial& bad,
                                           const Focus& focus) {
  const auto run = step_loop(bad.series, whole.finding.step.empty() ? focus.step_loop : whole.finding.step);
  if (!run) return std::nullopt;
  const std::string loop = run->loop->identity();
  // A trend needs room to spare, but a peak only the steps up to it. Half of the fewest show no trend at all.
  const bool is_peak = whole.finding.kind == Kind::peak;
  bool half_showed_it = true;
  for (std::int64_t steps = is_peak ? fewest_steps_for_peak : fewest_short_steps;; steps *= 2) {
    auto brief_good = stopped_after(good, loop, steps);
    auto brief_bad = stopped_after(bad, loop, steps);
    if (!brief_good || !brief_bad ||
        brief_bad->seconds > std::min(bad.seconds / 2, bad.seconds - least_saving))
      return std::nullopt;
    ShortTrial short_trial{steps, loop, std::move(*brief_good), std::move(*brief_bad)};
    const auto part = signature_like(whole.finding, short_trial.good, short_trial.bad, focus.step_loop);
    const bool shows_it = part && shows_the_same(*part, whole);
    if (shows_it && half_showed_it && part->finding.bytes >= least_part_of(whole.finding.bytes)) {
      short_trial.signature = *part;
      return short_trial;
    }
    half_showed_it = shows_it || is_peak;
  }
}

}  // namespace membisect
