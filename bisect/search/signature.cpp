#include "bisect/search/signature.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "bisect/search/logged_levels.hpp"
#include "harness/analysis/verdict/freed_growth.hpp"
#include "harness/analysis/verdict/oom.hpp"
#include "harness/analysis/verdict/steering.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// Where a trial lies between the good environment (0) and the bad environment (1). Between the two shares it
/// is neither.
struct Thresholds {
  double good_up_to;
  double bad_from;
};

// A leak that the good environment lacks stands out even at a fraction of its size, as when there are two
// culprits.
constexpr Thresholds new_leak{0.07, 0.15};
constexpr Thresholds change_in_amount{0.2, 0.4};

double steps_since_onset(const Growth& leak) { return static_cast<double>(leak.iterations - leak.onset); }

}  // namespace

double Signature::bytes_at(double level) const {
  if (is_garbage()) return static_cast<double>(finding.bytes) * level / bad_level;
  return leak ? level * steps_since_onset(*leak) : level;
}

std::string Signature::shown(double level) const {
  if (finding.logged) return shown_level(*finding.logged, level);
  if (leak && (counts_total || finding.step.empty()))
    return format_size(std::llround(bytes_at(level))) + " in all";
  return format_size(std::llround(level)) + (leak || is_garbage() ? " per " + finding.unit() : "");
}

std::int64_t steps_of(const Trial& trial, const std::string& loop) {
  auto run = step_loop(trial.series, loop);
  if (!run && !loop.empty()) run = step_loop(trial.series);
  return run ? steps_in_all(*run, trial.series) : 0;
}

double level_at(const Signature& signature, const Pace& pace) {
  return signature.counts_total ? pace.total / signature.bytes_at(1) : pace.rate;
}

std::optional<double> level_in(const Signature& signature, const Trial& trial) {
  const Finding& finding = signature.finding;
  if (finding.logged) return level_of(*finding.logged, trial);
  if (signature.leak) {
    const auto pace = pace_like(*signature.leak, trial.series);
    return pace ? std::optional(level_at(signature, *pace)) : std::nullopt;
  }
  if (signature.is_garbage()) return garbage_per_step(trial.series, finding.step, finding.metric);
  const auto peak = demand_of(trial, finding.metric);
  return peak ? std::optional(static_cast<double>(peak->own)) : std::nullopt;
}

Classification classify(const Signature& signature, const Trial& trial) {
  if (!is_measurement(trial.ending)) return {.detail = trial.problem};
  if (const auto guess = steering_guess_in(trial.series)) return {.detail = *guess};
  const auto pace = signature.leak ? pace_like(*signature.leak, trial.series) : std::nullopt;
  const auto level = pace ? level_at(signature, *pace) : level_in(signature, trial);
  const bool is_logged = signature.finding.logged.has_value();
  if (!level && is_logged) return {.detail = "no line of its output has the figure"};
  if (!level && signature.leak && is_read_too_seldom(*signature.leak, trial.series))
    return {.detail = "it has too few readings to measure " + signature.finding.subject()};
  if (!level) return {.detail = "it did not run far enough to measure " + signature.finding.subject()};

  const bool ran_out = trial.ending == Ending::oom;
  const bool is_peak = !signature.leak && !signature.is_garbage() && !is_logged;
  Classification seen{.bytes = std::llround(signature.bytes_at(*level)),
                      .detail = (!is_peak  ? ""
                                 : ran_out ? "peak of at least "
                                           : "peak of ") +
                                signature.shown(*level),
                      .is_measured = true};
  const Thresholds thresholds = signature.leak && !signature.good_side_leaks() ? new_leak : change_in_amount;
  const auto position_of = [&](double figure) {
    return (figure - signature.good_level) / (signature.bad_level - signature.good_level);
  };
  double position = position_of(*level);
  if (signature.is_running_out) {
    position = ran_out ? 1 : 0;
    seen.bytes = std::llround(ran_out ? signature.bad_level : signature.good_level);
  }
  // A bounded cache is not the bad environment's leak, however alike their first steps are.
  const bool has_stopped = pace && signature.shows_late && position > thresholds.good_up_to &&
                           position_of(pace->late_rate) <= thresholds.good_up_to &&
                           (!pace->still_climbing || signature.good_side_leaks());
  if (has_stopped) {
    position = position_of(pace->late_rate);
    seen.bytes = std::llround(signature.bytes_at(pace->late_rate));
    seen.detail += " at first, but it levels off";
  }
  if (position >= thresholds.bad_from && pace && !pace->still_climbing) {
    seen.detail += ", but levelling off, which is like neither environment";
  } else if (position >= thresholds.bad_from) {
    seen.result = Result::bad;
  } else if (ran_out) {
    seen.detail += " when it ran out of memory, which is like neither environment";
  } else if (position > thresholds.good_up_to) {
    seen.detail += ", which is like neither environment";
  } else if (const std::int64_t steps = steps_of(trial, signature.loop); steps < signature.least_steps) {
    return {.detail = "it ended after only " + counted(steps, "step")};
  } else {
    seen.result = Result::good;
  }
  seen.detail += fmt::format(" (good environment {}, bad environment {})",
                             signature.shown(signature.good_level), signature.shown(signature.bad_level));
  return seen;
}

Classification classify_at(const Locus& locus, Bytes bytes) {
  const double position =
      static_cast<double>(bytes - locus.good) / static_cast<double>(locus.bad - locus.good);
  return {position >= change_in_amount.bad_from     ? Result::bad
          : position <= change_in_amount.good_up_to ? Result::good
                                                    : Result::skipped,
          bytes,
          fmt::format("{} at {}{} (good environment {}, bad environment {})", format_size(bytes), locus.site,
                      locus.holder.empty() ? "" : " in " + locus.holder, format_size(locus.good),
                      format_size(locus.bad)),
          true};
}

}  // namespace membisect
