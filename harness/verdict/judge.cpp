#include "harness/verdict/judge.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/verdict/growth.hpp"
#include "harness/verdict/loop_runs.hpp"
#include "harness/verdict/peaks.hpp"
#include "harness/verdict/trend.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

bool is_climbing(const Finding& finding) { return finding.shape == Shape::linear; }

/// Whether `general` is mostly `specific` again, seen in a metric that includes it.
bool restates(const Finding& general, const Finding& specific) {
  const bool same_owner = general.metric == Metric::host_pss || std::tie(general.rank, general.process) ==
                                                                    std::tie(specific.rank, specific.process);
  return same_owner && general.metric > specific.metric && 2 * specific.bytes >= general.bytes &&
         (is_climbing(specific) || !is_climbing(general) || general.metric == Metric::host_pss);
}

struct Findings {
  std::vector<Finding> all;
  std::optional<Finding> unclear;  // a climb that may be a leak, or loading
};

Findings findings_in(const Series& series, const JudgeOptions& options) {
  std::vector<Finding> findings;
  std::optional<Finding> unclear;
  for (const Growth& growth : growths_in(series, options.step_loop)) {
    Finding finding = growth.finding;
    if (finding.bytes <
        std::max(options.min_growth, finding.metric == Metric::host_pss ? least_pss_growth : 1))
      continue;
    if (growth.role == Role::unclear && is_climbing(finding) && !unclear) unclear = finding;
    if (growth.role != Role::main && is_climbing(finding)) {
      finding.shape = Shape::plateau;
      finding.bytes_per_step.reset();
    }
    const auto covers = [&](const Finding& earlier) {
      const auto identity = [](const Finding& one) {
        return std::tie(one.metric, one.shape, one.rank, one.process, one.step);
      };
      return restates(finding, earlier) || identity(finding) == identity(earlier);
    };
    if (std::ranges::none_of(findings, covers)) findings.push_back(finding);
  }
  std::ranges::stable_partition(findings, is_climbing);
  return {findings, unclear};
}

/// Why the absence of findings proves nothing, if that is so.
std::string gap_in_evidence(const Trial& trial, const JudgeOptions& options) {
  const Series& series = trial.series;
  if (trial.ending == Ending::timeout)
    return trial.problem + "; raise --timeout, or bound the run with --steps or --duration";
  if (std::ranges::all_of(series.processes,
                          [](const ProcessSeries& process) { return process.python_version.empty(); })) {
    return "no CPython 3.8 or later ran under the probe, so there were no steps to follow";
  }
  if (loops_to_judge(series, options.step_loop).empty()) {
    const auto places = loop_places(series);
    if (!options.step_loop.empty() && !step_loop(series, options.step_loop)) {
      return fmt::format(
          "no loop at {} ran; {}", options.step_loop,
          places.empty() ? "give the line of a for or while statement" : suggest(options.step_loop, places));
    }
    return fmt::format(
        "the program did not spend its time in a loop of {} or more steps, and fewer cannot show a trend; "
        "let it run longer, or name the loop with --step",
        fewest_readings);
  }
  if (!series.blind_spots.empty())
    return "this interpreter gives no figure for " + *series.blind_spots.begin();
  return "";
}

}  // namespace

Judgement judge(const Trial& trial, const JudgeOptions& options) {
  Judgement judgement{.import_bytes = import_cost(trial.series)};
  for (const Metric metric : all_metrics) {
    if (const auto peak = peak_of(trial.series, metric)) judgement.peaks[metric] = peak->total;
  }
  if (const auto steps = step_loop(trial.series, options.step_loop)) {
    judgement.steps = steps->loop->iterations;
    judgement.step = steps->loop->place();
  }
  const Findings findings =
      trial.ending == Ending::mismatch ? Findings{} : findings_in(trial.series, options);
  judgement.findings = findings.all;

  if (is_broken(trial.ending)) {
    judgement.verdict = Verdict::broken;
    judgement.reason = trial.problem;
  } else if (!judgement.findings.empty() && is_climbing(judgement.findings[0])) {
    judgement.verdict = Verdict::grows;
    judgement.reason =
        fmt::format("memory was still climbing at the end: a {}", describe(judgement.findings[0]));
  } else if (const std::string gap = gap_in_evidence(trial, options); !gap.empty()) {
    judgement.verdict = Verdict::inconclusive;
    judgement.reason = gap;
  } else if (findings.unclear) {
    judgement.verdict = Verdict::inconclusive;
    judgement.reason = fmt::format(
        "memory climbed by {0} through the loop at {1}, which may be a leak or the gathering of data; "
        "name the program's main loop with --step, as in --step {1}",
        format_size(findings.unclear->bytes), findings.unclear->step);
  } else {
    judgement.verdict = Verdict::flat;
    judgement.reason = fmt::format(
        "nothing was still climbing by {} or more after {} in {}", format_size(options.min_growth),
        counted(judgement.steps.value_or(0), "step"), format_duration(trial.seconds));
    if (trial.series.modules.contains("torch") && !judgement.peaks.contains(Metric::cpu_tensors)) {
      judgement.reason += " (tensors were counted only as part of the heap)";
    }
  }
  return judgement;
}

}  // namespace membisect
