// The nights are replayed from the first. Open regressions form a stack: the lowest is held against the
// baseline, and each other against the night on which the one beneath it was noticed. So a cell that is known
// to be bad is still watched for getting worse, and mending the second regression leaves the first known.

#include "bisect/matrix/standing.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "bisect/matrix/noise.hpp"
#include "harness/verdict/growth.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// The largest leak on the same side of the bus as `metric`. Which metric it is given in can change.
Figure leak_beside(const Night& night, Metric metric) {
  Figure largest;
  for (const Figure& figure : night.figures) {
    if (is_on_device(figure.metric) == is_on_device(metric) && figure.leak > largest.leak) largest = figure;
  }
  return largest;
}

/// What later nights are held against. One trial that was low by chance would make them all look bad.
std::optional<Bytes> higher_peak(const Night& night, Metric metric) {
  const auto figure = std::ranges::find(night.figures, metric, &Figure::metric);
  return figure == night.figures.end() || !figure->peak ? std::nullopt
                                                        : std::optional(*figure->peak + figure->spread);
}

/// A leak that is accepted or known must be half as fast again, as in a bisect.
bool leaks_faster(const Night& reference, const Night& night, Metric metric) {
  return 2 * leak_beside(night, metric).leak > 3 * leak_beside(reference, metric).leak;
}

/// Why it proves nothing that `night` is no higher than `baseline`, if that is so.
std::string gap_between(const Night& baseline, const Night& night) {
  if (baseline.peak(Metric::cuda_allocated) > 0 && night.peak(Metric::cuda_allocated).value_or(0) == 0)
    return "the program did not use the GPU, which it did at the baseline";
  if (night.verdict != Verdict::oom && baseline.steps && night.steps && 2 * *night.steps < *baseline.steps)
    return fmt::format("it ran {}, and the baseline {}", counted(*night.steps, "step"), *baseline.steps);
  return "";
}

std::string compared(Bytes peak, Bytes before, const char* when) {
  std::string text = fmt::format("{} at {}", format_size(before), when);
  const double share = static_cast<double>(peak - before) / static_cast<double>(before);
  return before == 0 ? text : fmt::format("{} ({:+.1f}%)", text, 100 * share);
}

class Replay {
 public:
  Replay(std::span<const Night> nights, double tolerance) : nights_(nights), tolerance_(tolerance) {}

  Standing run() {
    for (std::size_t at = 0; at < nights_.size(); ++at) {
      cured_.reset();
      standing_.statuses.push_back(judge_night(at));
      if (!open_.empty() && nights_[at].bisect) open_.back().bisected = at;
    }
    if (nights_.empty()) return {.reason = "it has never been measured"};
    standing_.status = standing_.statuses.back();
    standing_.regression = open_.empty() ? cured_ : open_.back();
    standing_.reason = reason_for(nights_.back());
    if (!standing_.baseline) return standing_;
    for (const Figure& figure : nights_[*standing_.baseline].figures) {
      if (const auto peak = higher_peak(nights_[*standing_.baseline], figure.metric))
        standing_.limits[figure.metric] = *peak + noise_.margin(figure.metric, *peak, tolerance_);
    }
    return standing_;
  }

 private:
  struct Rise {
    Bytes bytes = 0;
    Bytes margin = 0;
  };

  [[nodiscard]] std::optional<Rise> rise_in(Metric metric, const Night& reference, const Night& night) const {
    const auto before = higher_peak(reference, metric);
    const auto figure = std::ranges::find(night.figures, metric, &Figure::metric);
    if (!before || figure == night.figures.end() || !figure->peak) return std::nullopt;
    // Leaks are judged by their rate, since what they add to a peak depends on the length of the run.
    const Bytes leaked_before = leak_beside(reference, metric).leaked;
    const Bytes leaked = std::max<Bytes>(0, leak_beside(night, metric).leaked - leaked_before);
    return Rise{*figure->peak - *before - leaked,
                std::max(noise_.margin(metric, *before, tolerance_), 2 * figure->spread) + leaked_before / 2};
  }

  [[nodiscard]] std::optional<Excess> excess_over(const Night& reference, const Night& night) const {
    if (reference.verdict == Verdict::oom) return std::nullopt;
    if (night.verdict == Verdict::oom) return Excess{Harm::oom};
    for (const Metric side : {Metric::cuda_allocated, Metric::host_heap}) {
      if (const Figure leak = leak_beside(night, side); leaks_faster(reference, night, side))
        return Excess{Harm::leak, leak.metric, leak_beside(reference, side).leak, leak.leak};
    }
    std::optional<Excess> most;
    double most_weight = 0;
    for (const Figure& figure : night.figures) {
      // Most nights end here, which spares working out the noise.
      if (static_cast<double>(figure.peak.value_or(0)) <=
          (1 + tolerance_) * static_cast<double>(reference.peak(figure.metric).value_or(0)))
        continue;
      const auto rise = rise_in(figure.metric, reference, night);
      if (!rise || rise->bytes <= rise->margin) continue;
      const double weight = explanatory_weight(figure.metric, static_cast<double>(rise->bytes));
      if (weight <= most_weight) continue;
      most = Excess{Harm::peak, figure.metric, *reference.peak(figure.metric), *figure.peak};
      most_weight = weight;
    }
    return most;
  }

  [[nodiscard]] bool still_holds(const Regression& regression, const Night& night) const {
    const Excess& excess = regression.excess;
    const Night& reference = nights_[regression.reference];
    if (night.verdict == Verdict::oom || excess.harm == Harm::oom) return night.verdict == Verdict::oom;
    if (excess.harm == Harm::leak) return leaks_faster(reference, night, excess.metric);
    // A peak at the edge of its margin must not be cured and found again every other night.
    const auto rise = rise_in(excess.metric, reference, night);
    return !rise ||
           rise->bytes > std::min(rise->margin, std::max(rise->margin, excess.now - excess.before) / 2);
  }

  [[nodiscard]] bool counts(std::size_t at) const {
    return is_pass(standing_.statuses[at]) || is_regression(standing_.statuses[at]);
  }

  /// Finds the night on which it changed: that of the one large rise, or else where the creep began.
  [[nodiscard]] Regression located(const Excess& excess, std::size_t reference, std::size_t tonight) const {
    Regression found{excess, reference, reference, tonight, tonight};
    const Bytes total = excess.now - excess.before;
    Bytes later = excess.now;
    for (std::size_t at = tonight; at-- > reference;) {
      if (!counts(at)) continue;
      if (at == reference || !excess_over(nights_[reference], nights_[at])) {
        found.last_good = at;
        if (excess.harm != Harm::peak) break;
        const Bytes peak = nights_[at].peak(excess.metric).value_or(later);
        found.is_creep = 2 * (std::exchange(later, peak) - peak) < total;
        if (!found.is_creep || at == reference || 10 * (peak - excess.before) <= total) break;
      }
      found.changed = at;
    }
    return found;
  }

  Status judge_night(std::size_t at) {
    const Night& night = nights_[at];
    if (!night.is_measured()) return night.verdict == Verdict::broken ? Status::broken : Status::inconclusive;
    noise_.learn(night);
    if (night.is_accepted || (!standing_.baseline && night.verdict == Verdict::flat)) {
      standing_.baseline = previous_ = at;
      open_.clear();
      return Status::baseline;
    }
    if (!standing_.baseline) return Status::no_baseline;
    const Night& baseline = nights_[*standing_.baseline];
    if (!gap_between(baseline, night).empty() && !excess_over(baseline, night)) return Status::inconclusive;

    const std::size_t previous = std::exchange(previous_, at);
    for (; !open_.empty() && !still_holds(open_.back(), night); open_.pop_back()) cured_ = open_.back();
    const std::size_t reference = open_.empty() ? *standing_.baseline : open_.back().noticed;
    if (const auto excess = excess_over(nights_[reference], night)) {
      open_.push_back(located(*excess, reference, at));
      return Status::regressed;
    }
    if (!cured_ && night.verdict != Verdict::oom) noise_.learn(nights_[previous], night);
    if (!open_.empty()) return Status::known;
    return cured_ ? Status::cured : Status::passed;
  }

  /// With the figures of `night`.
  [[nodiscard]] std::string account_of(const Regression& regression, const Night& night) const {
    const auto& [harm, metric, before, now] = regression.excess;
    const char* then = regression.reference == standing_.baseline ? "the baseline" : "the known regression";
    const std::string since = nights_[regression.changed].day();
    if (harm == Harm::oom) return fmt::format("out of memory since {}: {}", since, night.reason);
    if (harm == Harm::leak) {
      return fmt::format("{} leaks {} a {} since {}, against {} at {}", name_of(metric),
                         format_size(night.verdict == Verdict::grows ? leak_beside(night, metric).leak : now),
                         night.steps ? "step" : "second", since,
                         before == 0 ? "nothing" : format_size(before), then);
    }
    const Bytes peak = night.peak(metric).value_or(now);
    std::string against = compared(peak, before, then);
    if (const auto first = nights_[*standing_.baseline].peak(metric);
        first && regression.reference != standing_.baseline)
      against += " and " + compared(peak, *first, "the baseline");
    return fmt::format("{} peaks at {}, against {}; it {} {}", name_of(metric), format_size(peak), against,
                       regression.is_creep ? "has crept up since" : "rose on", since);
  }

  [[nodiscard]] std::string reason_for(const Night& night) const {
    const auto& regression = standing_.regression;
    switch (standing_.status) {
      case Status::passed:
        return "it is no worse than the baseline of " + nights_[*standing_.baseline].day();
      case Status::baseline:
        return night.is_accepted ? "accepted as the baseline: " + night.reason
                                 : "the first good run is now the baseline";
      case Status::cured:
        return "this is gone: " + account_of(*regression, nights_[regression->noticed]);
      case Status::regressed:
      case Status::known:
        return account_of(*regression, night);
      case Status::no_baseline:
        return fmt::format("{}; it has never had a good run, so mend it{}", night.reason,
                           night.verdict == Verdict::grows ? ", or take it as it is with --accept" : "");
      default:
        return (night.is_measured()
                    ? gap_between(nights_[*standing_.baseline], night) + "; if that is meant, use --accept"
                    : night.reason) +
               (regression
                    ? fmt::format("; the regression of {} is still open", nights_[regression->changed].day())
                    : "");
    }
  }

  std::span<const Night> nights_;
  double tolerance_;
  Standing standing_;
  Noise noise_;
  std::vector<Regression> open_;
  std::optional<Regression> cured_;
  std::size_t previous_ = 0;  // the last night that counted
};

}  // namespace

Standing standing_of(std::span<const Night> nights, double tolerance) {
  return Replay(nights, tolerance).run();
}

}  // namespace membisect
