#include "bisect/matrix/figures.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/analysis/verdict/judge.hpp"
#include "harness/analysis/verdict/peaks.hpp"

namespace membisect {
namespace {

/// Fragmentation differs by a factor of three between runs, and a virtual GPU computes on the host.
bool has_telling_peak(Metric metric, const Trial& trial, const Judgement& judgement) {
  if (trial.series.virtual_reads) return virtual_gpu_predicts(metric);
  const bool fragments = std::ranges::count(judgement.findings, Metric::host_reserved, &Finding::metric) > 0;
  return metric != Metric::host_reserved && (metric != Metric::host_pss || !fragments);
}

}  // namespace

void take_trial(CellRun& cell_run, const Trial& trial, const std::string& step_loop) {
  const Judgement judgement = judge(trial, {.step_loop = step_loop});
  cell_run.verdict = judgement.verdict;
  cell_run.reason = judgement.reason;
  cell_run.steps = judgement.steps;
  cell_run.seconds = trial.seconds;
  cell_run.origin = trial.series.origin;
  cell_run.log_tail = ran_as_asked(trial.ending) ? "" : trial.log_tail;
  cell_run.figures.clear();
  if (!cell_run.is_measured()) return;
  for (const Metric metric : all_metrics) {
    Figure figure{metric};
    if (const auto peak = peak_of(trial.series, metric); peak && has_telling_peak(metric, trial, judgement))
      figure.peak = std::max<Bytes>(0, peak->own);
    for (const Finding& finding : judgement.findings) {
      if (judgement.verdict != Verdict::grows || finding.metric != metric || !finding.is_climbing()) continue;
      figure.leak = std::max(
          {figure.leak, finding.bytes_per_step.value_or(finding.bytes_per_second.value_or(0)), Bytes{1}});
      figure.leaked = std::max(figure.leaked, finding.bytes);
    }
    if (figure.peak || figure.leak > 0) cell_run.figures.push_back(figure);
  }
}

CellRun after_repeat(CellRun first, const CellRun& second) {
  // A trial that broke takes nothing away from the one that ran.
  if (!second.is_measured()) return first;
  if ((first.verdict == Verdict::flat) != (second.verdict == Verdict::flat)) {
    first.reason = fmt::format("two trials disagree, so seed the program or let it run longer: {}; then {}",
                               first.reason, second.reason);
    first.verdict = Verdict::inconclusive;
    return first;
  }
  if (first.verdict != second.verdict) return first.verdict == Verdict::grows ? first : second;
  for (Figure& figure : first.figures) {
    const auto other = std::ranges::find(second.figures, figure.metric, &Figure::metric);
    if (other == second.figures.end()) continue;
    if (other->leak > 0 && other->leak < figure.leak)
      std::tie(figure.leak, figure.leaked) = std::tie(other->leak, other->leaked);
    if (!figure.peak || !other->peak) continue;
    figure.spread = std::abs(*figure.peak - *other->peak);
    figure.peak = std::min(figure.peak, other->peak);
  }
  return first;
}

}  // namespace membisect
