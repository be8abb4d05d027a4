#include "bisect/brief_search.hpp"

#include <fmt/format.h>

#include <cmath>

#include "bisect/inquiry.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// Gives the culprits the figures of a whole run.
void scale_up(Conclusion& conclusion, const Finding& part, const Finding& whole) {
  const double ratio = static_cast<double>(whole.bytes) / static_cast<double>(part.bytes);
  for (Culprit& culprit : conclusion.culprits) {
    if (describe(culprit.finding) != describe(part)) continue;
    culprit.finding = whole;
    culprit.bytes = std::llround(static_cast<double>(culprit.bytes) * ratio);
  }
}

}  // namespace

std::optional<BriefAnswer> search_briefly(const Signature& whole, const Side& good, const Side& bad,
                                          const Limits& limits, const SearchMeans& means) {
  const BisectOptions& options = means.options;
  if (options.limits.steps || options.limits.duration || options.search.scans) return std::nullopt;
  const Focus focus = options.focus();
  auto opening = telling_opening(whole, good.trial, bad.trial, focus);
  if (!opening) return std::nullopt;
  means.progress.note(
      fmt::format("the first {} show it, so trials stop there", counted(opening->steps, "step")));
  Limits brief = limits;
  brief.steps = opening->steps;
  brief.step_loop = opening->loop;
  brief.duration.reset();
  brief.until_settled = false;
  Conclusion conclusion = Inquiry(options, brief, means.bench, means.result, means.progress)
                              .run(opening->signature, {good.lock, opening->good}, {bad.lock, opening->bad});

  // What seemed cured may only begin later, and so may another growth.
  const auto is_cured_to_the_end = [&](const Point& cured) {
    const SearchSpace ends{{point_of(good.lock)}, {point_of(bad.lock)}};
    if (cured == ends.good.point) return true;
    Trials trials(options, limits, means.bench, means.result, means.progress);
    const Observation seen =
        trials.try_out({cured}, whole, ends, "shows that nothing comes later in the run");
    return seen.result == Result::good &&
           !further_signature(good.trial, trials.latest.at(seen.point), whole, focus);
  };
  if (!conclusion.without_culprits || !is_cured_to_the_end(*conclusion.without_culprits)) {
    means.progress.note("brief trials did not explain it all; searching again with whole ones");
    return std::nullopt;
  }
  scale_up(conclusion, opening->signature.finding, whole.finding);
  return BriefAnswer{std::move(conclusion), std::move(*opening), std::move(brief)};
}

}  // namespace membisect
