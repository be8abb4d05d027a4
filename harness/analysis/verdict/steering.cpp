#include "harness/analysis/verdict/steering.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/analysis/verdict/judge.hpp"
#include "harness/analysis/verdict/pace.hpp"
#include "harness/analysis/verdict/readings.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// What the fullest process still held as its main loop ended. One that was stopped may have been anywhere in
/// its epoch.
Bytes held_at_end(const Trial& trial, const std::string& loop, Metric metric) {
  const auto main = step_loop(trial.series, loop);
  if (!main) return 0;
  Bytes most = 0;
  for (const LoopRun& run : for_each_device(loops_to_judge(trial.series, main->loop->identity()), metric)) {
    const std::vector<Reading> readings = readings_of(trial.series, run, metric);
    if (readings.empty()) continue;
    const std::int64_t first =
        trial.ending == Ending::exit ? readings.back().step : readings.back().step * 3 / 4;
    const auto late = std::ranges::lower_bound(readings, first, {}, &Reading::step);
    most = std::max(most, std::ranges::min_element(late, readings.end(), {}, &Reading::bytes)->bytes);
  }
  return most;
}

std::string other_growth(const Trial& other, const Trial& first, const std::string& loop) {
  const std::vector<Growth> growths = growths_in(first.series, loop);
  const auto leak =
      std::ranges::find_if(growths, [](const Growth& one) { return one.finding.is_climbing(); });
  const auto pace = leak == growths.end() ? std::nullopt : pace_like(*leak, other.series);
  if (!pace || (pace->rate > 0.75 * leak->rate && 0.75 * pace->rate < leak->rate)) return "";
  return fmt::format("{} grew {:.2g} times as fast", name_of(leak->finding.metric), pace->rate / leak->rate);
}

std::string place_of(const Guess& guess) {
  if (guess.inside.empty()) return guess.site.empty() ? guess.function + "()" : guess.site;
  return fmt::format("{}{}({} in {})", guess.site, guess.site.empty() ? "" : " ", guess.function,
                     guess.inside);
}

}  // namespace

std::string other_behaviour_in(const Trial& other, const Trial& first, const std::string& step_loop) {
  if (!is_measurement(other.ending)) return is_measurement(first.ending) ? other.problem : "";
  if (!is_measurement(first.ending)) return "it did not fail";
  const Judgement was = judge(first, {.step_loop = step_loop});
  const Judgement is = judge(other, {.step_loop = step_loop});
  if (is.verdict == Verdict::oom) return was.verdict == Verdict::oom ? "" : "it ran out of memory";
  if (was.verdict == Verdict::oom) return is.steps < was.steps ? "" : "it did not run out of memory";
  if (was.verdict == Verdict::grows) return other_growth(other, first, step_loop);
  if (is.verdict == Verdict::grows) return "it had " + describe_one(is.findings.at(0));
  if (was.verdict == Verdict::inconclusive && is.steps > was.steps)
    return "it ran for " + counted(is.steps.value_or(0), "step");
  for (const Metric metric : {Metric::cuda_allocated, Metric::cpu_tensors, Metric::host_heap}) {
    const Bytes least = metric == Metric::host_heap ? 4 * mib : mib;
    const Bytes more = held_at_end(other, step_loop, metric) - held_at_end(first, step_loop, metric);
    if (more >= least) return fmt::format("it kept {} more in {}", format_size(more), name_of(metric));
  }
  const auto peak_in = [](const Judgement& judgement) {
    return judgement.peaks.contains(Metric::cuda_allocated) ? judgement.peaks.at(Metric::cuda_allocated) : 0;
  };
  const bool is_far_higher = peak_in(is) - peak_in(was) >= std::max(mib, peak_in(was) / 2);
  return is_far_higher ? "its peak was " + format_size(peak_in(is)) : "";
}

std::optional<std::string> steering_guess_in(const Series& series) {
  if (!series.virtual_reads) return std::nullopt;
  std::vector<std::string> places;
  for (const Guess& guess : series.virtual_reads->guessed) {
    if (guess.may_steer && places.size() < 3) places.push_back(place_of(guess));
  }
  if (places.empty()) return std::nullopt;
  const std::string& otherwise = series.virtual_reads->with_other_guesses;
  return fmt::format(
      "at {}, the program acted on a value that the virtual GPU does not compute{}, so a real GPU may take "
      "it another way; run it on one",
      join(places, " or "), otherwise.empty() ? "" : " (with other guesses, " + otherwise + ")");
}

}  // namespace membisect
