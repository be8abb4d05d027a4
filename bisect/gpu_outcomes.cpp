#include "bisect/gpu_outcomes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/verdict/cards.hpp"
#include "harness/verdict/judge.hpp"

namespace membisect {

std::optional<Shortage> shortage_on_bad_card(const Trial& good, const Trial& bad) {
  const Judgement failed = judge(bad);
  const auto roomy = cards_in(good.series);
  if (failed.verdict != Verdict::oom || good.ending == Ending::oom || failed.cards.empty() || roomy.empty() ||
      !is_on_device(failed.findings.at(0).metric))
    return std::nullopt;
  const CardSummary needy = std::ranges::max(roomy, {}, &CardSummary::peak_allocated);
  const CardSummary full = std::ranges::max(failed.cards, {}, &CardSummary::peak_reserved);
  // The context and the gaps between blocks take a few percent of any card.
  const Bytes room = full.card.memory - std::max(full.peak_external.value_or(0), full.card.memory / 20);
  if (needy.card.memory <= full.card.memory || needy.peak_allocated < room) return std::nullopt;
  Finding finding{.kind = Kind::peak,
                  .metric = Metric::cuda_allocated,
                  .rank = full.rank,
                  .process = "main",
                  .bytes = std::max<Bytes>(0, needy.peak_allocated - full.card.memory),
                  .device = full.device,
                  .site = failed.findings[0].site};
  return Shortage{
      finding,
      fmt::format(
          "both ends need {} on the {}, and the {} has {}; use a larger card, or a smaller batch or model",
          format_size(needy.peak_allocated), needy.card.name, full.card.name, format_size(full.card.memory))};
}

void limit_to_what_virtual_gpus_show(Conclusion& conclusion, const Point& good, const Point& bad) {
  for (const char* factor : {"cublas", "cudnn", "driver", "nccl"}) {
    const auto is_blamed = std::ranges::count(conclusion.culprits, factor, &Culprit::factor) > 0 ||
                           std::ranges::count(conclusion.suspects, factor, &Culprit::factor) > 0;
    // Two machines have two drivers, even where their ENVs do not say so.
    const bool may_differ = value_in(good, factor) != value_in(bad, factor) ||
                            (factor == std::string_view("driver") && !good.contains(factor) &&
                             value_in(good, "gpu") != value_in(bad, "gpu"));
    if (!may_differ || is_blamed) continue;
    std::erase(conclusion.cleared, factor);
    if (std::ranges::count(conclusion.not_tested, factor) == 0) conclusion.not_tested.emplace_back(factor);
  }
  std::ranges::sort(conclusion.not_tested);
  if (conclusion.outcome == Outcome::found) conclusion.outcome = Outcome::predicted;
  if (conclusion.outcome == Outcome::no_difference) {
    conclusion.outcome = Outcome::inconclusive;
    conclusion.reason = fmt::format(
        "on virtual GPUs {}, but they cannot see inside the driver or NVIDIA's libraries; run both ends on "
        "real cards",
        conclusion.reason);
  } else if (conclusion.outcome != Outcome::inconclusive) {
    conclusion.reason += " (a prediction from virtual GPUs)";
  }
}

}  // namespace membisect
