// The nights are replayed from the first. Open regressions form a stack: the lowest is held against the
// baseline, and each other against the night on which the one beneath it was noticed. So a cell that is known
// to be bad is still watched for getting worse, and mending the second regression leaves the first known.

#include "bisect/matrix/cell_state.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "bisect/matrix/noise.hpp"
#include "harness/analysis/verdict/growth.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// The largest leak on the same side of the bus as `metric`. Which metric it is given in can change.
Figure leak_beside(const CellRun& cell_run, Metric metric) {
  Figure largest;
  for (const Figure& figure : cell_run.figures) {
    if (is_on_device(figure.metric) == is_on_device(metric) && figure.leak > largest.leak) largest = figure;
  }
  return largest;
}

/// What later nights are held against. One trial that was low by chance would make them all look bad.
std::optional<Bytes> higher_peak(const CellRun& cell_run, Metric metric) {
  const auto figure = std::ranges::find(cell_run.figures, metric, &Figure::metric);
  return figure == cell_run.figures.end() || !figure->peak ? std::nullopt
                                                           : std::optional(*figure->peak + figure->spread);
}

/// A leak that is accepted or known must be half as fast again, as in a bisect.
bool leaks_faster(const CellRun& reference, const CellRun& cell_run, Metric metric) {
  return 2 * leak_beside(cell_run, metric).leak > 3 * leak_beside(reference, metric).leak;
}

/// Why it proves nothing that `night` is no higher than `baseline`, if that is so.
std::string gap_between(const CellRun& baseline, const CellRun& cell_run) {
  if (baseline.peak(Metric::cuda_allocated) > 0 && cell_run.peak(Metric::cuda_allocated).value_or(0) == 0)
    return "the program did not use the GPU, which it did at the baseline";
  if (cell_run.verdict != Verdict::oom && baseline.steps && cell_run.steps &&
      2 * *cell_run.steps < *baseline.steps)
    return fmt::format("it ran {}, and the baseline {}", counted(*cell_run.steps, "step"), *baseline.steps);
  return "";
}

std::string compared(Bytes peak, Bytes before, const char* when) {
  std::string text = fmt::format("{} at {}", format_size(before), when);
  const double share = static_cast<double>(peak - before) / static_cast<double>(before);
  return before == 0 ? text : fmt::format("{} ({:+.1f}%)", text, 100 * share);
}

class Replay {
 public:
  Replay(std::span<const CellRun> cell_runs, double tolerance)
      : cell_runs_(cell_runs), tolerance_(tolerance) {}

  CellState run() {
    for (std::size_t at = 0; at < cell_runs_.size(); ++at) {
      cured_.reset();
      cell_state_.statuses.push_back(judge_night(at));
      if (!open_.empty() && cell_runs_[at].bisect) open_.back().bisected = at;
    }
    if (cell_runs_.empty()) return {.reason = "it has never been measured"};
    cell_state_.status = cell_state_.statuses.back();
    cell_state_.regression = open_.empty() ? cured_ : open_.back();
    cell_state_.reason = reason_for(cell_runs_.back());
    if (!cell_state_.baseline) return cell_state_;
    for (const Figure& figure : cell_runs_[*cell_state_.baseline].figures) {
      if (const auto peak = higher_peak(cell_runs_[*cell_state_.baseline], figure.metric))
        cell_state_.trial_spec[figure.metric] = *peak + noise_.margin(figure.metric, *peak, tolerance_);
    }
    return cell_state_;
  }

 private:
  struct Rise {
    Bytes bytes = 0;
    Bytes margin = 0;
  };

  [[nodiscard]] std::optional<Rise> rise_in(Metric metric, const CellRun& reference,
                                            const CellRun& cell_run) const {
    const auto before = higher_peak(reference, metric);
    const auto figure = std::ranges::find(cell_run.figures, metric, &Figure::metric);
    if (!before || figure == cell_run.figures.end() || !figure->peak) return std::nullopt;
    // Leaks are judged by their rate, since what they add to a peak depends on the length of the run.
    const Bytes leaked_before = leak_beside(reference, metric).leaked;
    const Bytes leaked = std::max<Bytes>(0, leak_beside(cell_run, metric).leaked - leaked_before);
    return Rise{*figure->peak - *before - leaked,
                std::max(noise_.margin(metric, *before, tolerance_), 2 * figure->spread) + leaked_before / 2};
  }

  [[nodiscard]] std::optional<Excess> excess_over(const CellRun& reference, const CellRun& cell_run) const {
    if (reference.verdict == Verdict::oom) return std::nullopt;
    if (cell_run.verdict == Verdict::oom) return Excess{Harm::oom};
    for (const Metric side : {Metric::cuda_allocated, Metric::host_heap}) {
      if (const Figure leak = leak_beside(cell_run, side); leaks_faster(reference, cell_run, side))
        return Excess{Harm::leak, leak.metric, leak_beside(reference, side).leak, leak.leak};
    }
    std::optional<Excess> most;
    double most_weight = 0;
    for (const Figure& figure : cell_run.figures) {
      // Most nights end here, which spares working out the noise.
      if (static_cast<double>(figure.peak.value_or(0)) <=
          (1 + tolerance_) * static_cast<double>(reference.peak(figure.metric).value_or(0)))
        continue;
      const auto rise = rise_in(figure.metric, reference, cell_run);
      if (!rise || rise->bytes <= rise->margin) continue;
      const double weight = explanatory_weight(figure.metric, static_cast<double>(rise->bytes));
      if (weight <= most_weight) continue;
      most = Excess{Harm::peak, figure.metric, *reference.peak(figure.metric), *figure.peak};
      most_weight = weight;
    }
    return most;
  }

  [[nodiscard]] bool still_holds(const Regression& regression, const CellRun& cell_run) const {
    const Excess& excess = regression.excess;
    const CellRun& reference = cell_runs_[regression.reference];
    if (cell_run.verdict == Verdict::oom || excess.harm == Harm::oom) return cell_run.verdict == Verdict::oom;
    if (excess.harm == Harm::leak) return leaks_faster(reference, cell_run, excess.metric);
    // A peak at the edge of its margin must not be cured and found again every other night.
    const auto rise = rise_in(excess.metric, reference, cell_run);
    return !rise ||
           rise->bytes > std::min(rise->margin, std::max(rise->margin, excess.now - excess.before) / 2);
  }

  [[nodiscard]] bool counts(std::size_t at) const {
    return is_pass(cell_state_.statuses[at]) || is_regression(cell_state_.statuses[at]);
  }

  /// Finds the night on which it changed: that of the one large rise, or else where the creep began.
  [[nodiscard]] Regression located(const Excess& excess, std::size_t reference, std::size_t latest) const {
    Regression found{excess, reference, reference, latest, latest};
    const Bytes total = excess.now - excess.before;
    Bytes later = excess.now;
    for (std::size_t at = latest; at-- > reference;) {
      if (!counts(at)) continue;
      if (at == reference || !excess_over(cell_runs_[reference], cell_runs_[at])) {
        found.last_good = at;
        if (excess.harm != Harm::peak) break;
        const Bytes peak = cell_runs_[at].peak(excess.metric).value_or(later);
        found.is_creep = 2 * (std::exchange(later, peak) - peak) < total;
        if (!found.is_creep || at == reference || 10 * (peak - excess.before) <= total) break;
      }
      found.changed = at;
    }
    return found;
  }

  Status judge_night(std::size_t at) {
    const CellRun& cell_run = cell_runs_[at];
    if (!cell_run.is_measured())
      return cell_run.verdict == Verdict::broken ? Status::broken : Status::inconclusive;
    noise_.learn(cell_run);
    if (cell_run.is_accepted || (!cell_state_.baseline && cell_run.verdict == Verdict::flat)) {
      cell_state_.baseline = previous_ = at;
      open_.clear();
      return Status::baseline;
    }
    if (!cell_state_.baseline) return Status::no_baseline;
    const CellRun& baseline = cell_runs_[*cell_state_.baseline];
    if (!gap_between(baseline, cell_run).empty() && !excess_over(baseline, cell_run))
      return Status::inconclusive;

    const std::size_t previous = std::exchange(previous_, at);
    for (; !open_.empty() && !still_holds(open_.back(), cell_run); open_.pop_back()) cured_ = open_.back();
    const std::size_t reference = open_.empty() ? *cell_state_.baseline : open_.back().noticed;
    if (const auto excess = excess_over(cell_runs_[reference], cell_run)) {
      open_.push_back(located(*excess, reference, at));
      return Status::regressed;
    }
    if (!cured_ && cell_run.verdict != Verdict::oom) noise_.learn(cell_runs_[previous], cell_run);
    if (!open_.empty()) return Status::known;
    return cured_ ? Status::cured : Status::passed;
  }

  /// With the figures of `night`.
  [[nodiscard]] std::string account_of(const Regression& regression, const CellRun& cell_run) const {
    const auto& [harm, metric, before, now] = regression.excess;
    const char* then = regression.reference == cell_state_.baseline ? "the baseline" : "the known regression";
    const std::string since = cell_runs_[regression.changed].day();
    if (harm == Harm::oom) return fmt::format("out of memory since {}: {}", since, cell_run.reason);
    if (harm == Harm::leak) {
      return fmt::format(
          "{} leaks {} a {} since {}, against {} at {}", name_of(metric),
          format_size(cell_run.verdict == Verdict::grows ? leak_beside(cell_run, metric).leak : now),
          cell_run.steps ? "step" : "second", since, before == 0 ? "nothing" : format_size(before), then);
    }
    const Bytes peak = cell_run.peak(metric).value_or(now);
    std::string against = compared(peak, before, then);
    if (const auto first = cell_runs_[*cell_state_.baseline].peak(metric);
        first && regression.reference != cell_state_.baseline)
      against += " and " + compared(peak, *first, "the baseline");
    return fmt::format("{} peaks at {}, against {}; it {} {}", name_of(metric), format_size(peak), against,
                       regression.is_creep ? "has crept up since" : "rose on", since);
  }

  [[nodiscard]] std::string reason_for(const CellRun& cell_run) const {
    const auto& regression = cell_state_.regression;
    switch (cell_state_.status) {
      case Status::passed:
        return "it is no worse than the baseline of " + cell_runs_[*cell_state_.baseline].day();
      case Status::baseline:
        return cell_run.is_accepted ? "accepted as the baseline: " + cell_run.reason
                                    : "the first good run is now the baseline";
      case Status::cured:
        return "this is gone: " + account_of(*regression, cell_runs_[regression->noticed]);
      case Status::regressed:
      case Status::known:
        return account_of(*regression, cell_run);
      case Status::no_baseline:
        return fmt::format("{}; it has never had a good run, so mend it{}", cell_run.reason,
                           cell_run.verdict == Verdict::grows ? ", or take it as it is with --accept" : "");
      default:
        return (cell_run.is_measured() ? gap_between(cell_runs_[*cell_state_.baseline], cell_run) +
                                             "; if that is meant, use --accept"
                                       : cell_run.reason) +
               (regression ? fmt::format("; the regression of {} is still open",
                                         cell_runs_[regression->changed].day())
                           : "");
    }
  }

  std::span<const CellRun> cell_runs_;
  double tolerance_;
  CellState cell_state_;
  Noise noise_;
  std::vector<Regression> open_;
  std::optional<Regression> cured_;
  std::size_t previous_ = 0;  // the last night that counted
};

}  // namespace

CellState cell_state_of(std::span<const CellRun> cell_runs, double tolerance) {
  return Replay(cell_runs, tolerance).run();
}

}  // namespace membisect
