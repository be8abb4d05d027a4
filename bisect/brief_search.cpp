#include "bisect/brief_search.hpp"

#include <fmt/format.h>

#include "bisect/clearing.hpp"
#include "bisect/inquiry.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// What seemed a leak may be a cache that fills, what seemed cured may only begin later, and so may another
/// growth. Gives the culprits the figures of whole runs.
bool holds_in_whole_runs(Conclusion& conclusion, const Signature& signature, const Tried& good,
                         const Tried& bad, Trials& whole) {
  if (!conclusion.without_culprits) return false;
  const SearchSpace ends{{point_of(good.lock)}, {point_of(bad.lock)}};
  whole.add(good);
  whole.add(bad);
  const auto observe = [&](const Point& point) {
    return whole.try_out({point}, signature, ends, "shows that the answer holds over the whole run");
  };
  for (Culprit& culprit : conclusion.culprits) {
    const Observation upper = observe(culprit.bad_side);
    const bool is_of_signature = culprit.finding.shape == signature.finding.shape &&
                                 culprit.finding.metric == signature.finding.metric;
    if (upper.point != culprit.bad_side || (culprit.group == 1 && upper.result != Result::bad)) return false;
    const Observation lower = observe(culprit.good_side);
    if (lower.point != culprit.good_side || (culprit.group == 1 && lower.result != Result::good) ||
        !whole.signature_between(culprit.finding, lower.point, upper.point))
      return false;
    if (is_of_signature) culprit.bytes = upper.bytes - lower.bytes;
  }
  if (*conclusion.without_culprits == ends.good.point) return true;
  const Observation cured = observe(*conclusion.without_culprits);
  return cured.result == Result::good &&
         std::holds_alternative<Cured>(rest_at(cured.point, ends.good.point, conclusion, signature, whole));
}

}  // namespace

std::optional<BriefAnswer> search_briefly(const Signature& signature, const Tried& good, const Tried& bad,
                                          Trials& whole, const SearchMeans& means) {
  const BisectOptions& options = means.options;
  if (options.limits.steps || options.limits.duration || options.search.scans || signature.is_flaky ||
      signature.locus || signature.good_end_leaks())
    return std::nullopt;
  const auto opening = telling_opening(signature, good.latest, bad.latest, options.focus());
  if (!opening) return std::nullopt;
  means.progress.note(
      fmt::format("the first {} show it, so trials stop there", counted(opening->steps, "step")));
  Limits limits = whole.limits();
  limits.steps = opening->steps;
  limits.step_loop = opening->loop;
  limits.duration.reset();
  limits.until_settled = false;
  Trials brief(means, limits);
  const auto stopped = [](const Tried& end, const Trial& trial) {
    return Tried{end.lock, end.label, trial, {trial}, end.role};
  };
  const int trials_before = means.result.trials + means.result.trials_cached;
  Conclusion conclusion =
      Inquiry(means, brief).run(opening->signature, stopped(good, opening->good), stopped(bad, opening->bad));
  means.result.brief = {means.result.trials + means.result.trials_cached - trials_before, opening->steps};
  if (!holds_in_whole_runs(conclusion, signature, good, bad, whole)) {
    means.progress.note("brief trials did not explain it all; searching again with whole ones");
    return std::nullopt;
  }
  return BriefAnswer{std::move(conclusion), std::move(limits), std::move(brief.tried)};
}

void shorten(Exhibit& exhibit, const BriefAnswer& brief, const Focus& focus) {
  const Trial& good = brief.tried.at(point_of(exhibit.good->lock)).latest;
  const Trial& bad = brief.tried.at(point_of(exhibit.bad.lock)).latest;
  const auto part = signature_like(exhibit.finding, good, bad, focus.step_loop);
  if (!part) return;
  std::tie(exhibit.finding.bytes, exhibit.finding.window, exhibit.finding.onset) =
      std::tie(part->finding.bytes, part->finding.window, part->finding.onset);
  std::tie(exhibit.good->trial, exhibit.bad.trial, exhibit.limits) = std::tie(good, bad, brief.limits);
}

}  // namespace membisect
