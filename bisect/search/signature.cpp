#include "bisect/search/signature.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/verdict/cards.hpp"
#include "harness/verdict/exhaustion.hpp"
#include "harness/verdict/judge.hpp"
#include "harness/verdict/loop_runs.hpp"
#include "harness/verdict/readings.hpp"
#include "harness/verdict/releases.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// How far apart two ends must be in one metric: by both an amount and a share of the good end's figure.
struct Margin {
  Bytes bytes;
  double share;

  [[nodiscard]] bool separates(double good, double bad) const {
    return bad - good >= std::max(static_cast<double>(bytes), share * good);
  }
};

// Tensor bytes repeat exactly. The heap also holds libraries' caches and workspaces, which differ between
// releases of a healthy program, and the operating system's figure also holds what malloc has not given back.
// Fragmentation differs by a factor of three between runs of one program.
Margin leak_margin(Metric metric) {
  if (metric == Metric::host_reserved) return {128 * mib, 8};
  if (metric == Metric::cuda_reserved) return {128 * mib, 1};
  if (metric == Metric::cuda_external) return {least_external_growth, 0.5};
  return {metric == Metric::host_pss ? least_pss_growth : 128 * kib, 0.5};
}

Margin peak_margin(Metric metric) {
  constexpr std::array<Margin, all_metrics.size()> margins{{{mib, 0.1},
                                                            {128 * mib, 0.25},
                                                            {256 * mib, 0.5},
                                                            {64 * mib, 1},
                                                            {mib, 0.1},
                                                            {16 * mib, 0.25},
                                                            {128 * mib, 4},
                                                            {64 * mib, 1},
                                                            {128 * mib, 0.5}}};
  return margins.at(static_cast<std::size_t>(metric));
}

/// Where a trial lies between the good end (0) and the bad end (1). Between the two shares it is neither.
struct Thresholds {
  double good_up_to;
  double bad_from;
};

// A leak that the good end lacks stands out even at a fraction of its size, as when there are two culprits.
constexpr Thresholds new_leak{0.07, 0.15};
constexpr Thresholds change_in_amount{0.2, 0.4};

std::int64_t steps_of(const Trial& trial) {
  const auto loop = step_loop(trial.series);
  return loop ? loop->loop->iterations : 0;
}

double steps_of(const Growth& leak) {
  return static_cast<double>(leak.iterations - leak.finding.onset.value_or(0));
}

Bytes largest_leak(const Trial& trial, Metric metric) {
  for (const Growth& growth : growths_in(trial.series)) {
    const Finding& finding = growth.finding;
    if (finding.metric == metric && finding.shape == Shape::linear && growth.role == Role::main)
      return finding.bytes;
  }
  return 0;
}

/// The operating system's figure then says more about chance than about the environment.
bool fragments(const Trial& trial) {
  return std::ranges::any_of(growths_in(trial.series), [](const Growth& growth) {
    return growth.finding.metric == Metric::host_reserved && growth.finding.bytes >= 32 * mib;
  });
}

std::vector<Metric> metrics_to_compare(const Trial& good, const Trial& bad, const Focus& focus) {
  if (focus.metric) return {*focus.metric};
  std::vector<Metric> metrics(all_metrics.begin(), all_metrics.end());
  if (fragments(good) || fragments(bad)) std::erase(metrics, Metric::host_pss);
  std::erase_if(metrics, [&](Metric metric) { return !is_meaningful(bad.series, metric); });
  return metrics;
}

/// The height of its teeth depends on when the collector runs, but the garbage made in a step does not.
std::optional<Signature> garbage_signature(const Trial& good, const Trial& bad, const Focus& focus) {
  for (const Finding& finding : released_climbs_in(bad.series, focus.step_loop)) {
    if (finding.kind != Kind::garbage || finding.bytes < mib ||
        focus.metric.value_or(finding.metric) != finding.metric)
      continue;
    const auto low = garbage_per_step(good.series, finding.step, finding.metric);
    const auto high = garbage_per_step(bad.series, finding.step, finding.metric);
    if (low && high && *high > 4 * *low)
      return Signature{finding, std::nullopt, *low, *high, std::min(steps_of(good), steps_of(bad)) / 2};
  }
  return std::nullopt;
}

std::optional<Signature> leak_signature(const Trial& good, const Trial& bad, const Focus& focus) {
  std::optional<Signature> best;
  double best_weight = 0;
  const std::vector<Metric> metrics = metrics_to_compare(good, bad, focus);
  for (const Growth& growth : growths_in(bad.series, focus.step_loop)) {
    const Metric metric = growth.finding.metric;
    if (growth.finding.shape != Shape::linear || std::ranges::count(metrics, metric) == 0) continue;
    const auto good_pace = pace_like(growth, good.series);
    const auto bad_pace = pace_like(growth, bad.series);
    const double steps = steps_of(growth);
    if (!good_pace || !bad_pace ||
        !leak_margin(metric).separates(good_pace->rate * steps, bad_pace->rate * steps))
      continue;
    const double weight = explanatory_weight(metric, (bad_pace->rate - good_pace->rate) * steps);
    if (weight <= best_weight) continue;
    best = Signature{growth.finding, growth, good_pace->rate, bad_pace->rate};
    best_weight = weight;
  }
  return best;
}

std::optional<Signature> peak_signature(const Trial& good, const Trial& bad, const Focus& focus) {
  std::optional<Signature> best;
  // What a trial that ran out of memory would have needed is not known, so nothing is known to be higher.
  if (good.ending == Ending::oom) return best;
  for (const Metric metric : metrics_to_compare(good, bad, focus)) {
    const auto low = peak_of(good.series, metric);
    const auto high = demand_of(bad, metric);
    // A virtual GPU computes its small tensors on the host, which shows in the host's peaks.
    if (!low || !high || (bad.series.virtual_reads && metric > Metric::cuda_pinned)) continue;
    // Where both ends leak, their peaks differ by as much as leaks that count as alike.
    const Bytes allowance = std::min(largest_leak(good, metric), largest_leak(bad, metric)) / 2;
    const Margin margin = focus.peak_gap > 0 ? Margin{focus.peak_gap, 0} : peak_margin(metric);
    if (!margin.separates(static_cast<double>(low->own), static_cast<double>(high->own - allowance)))
      continue;
    // A card's reserve that is higher with no more allocated in it is what fragmentation is.
    if (metric == Metric::cuda_reserved && best && best->finding.metric == Metric::cuda_allocated &&
        4 * best->finding.bytes >= high->own - low->own)
      continue;
    const Finding finding{.kind = metric == Metric::cuda_reserved ? Kind::fragmentation : Kind::peak,
                          .metric = metric,
                          .rank = high->rank,
                          .process = high->in_worker ? "worker" : "main",
                          .bytes = high->own - low->own,
                          .device = high->device,
                          .demand = high->own};
    const auto weight = [](const Finding& one) {
      return explanatory_weight(one.metric, static_cast<double>(one.bytes));
    };
    if (best && weight(finding) <= weight(best->finding)) continue;
    best = Signature{finding, std::nullopt, static_cast<double>(low->own), static_cast<double>(high->own),
                     std::min(steps_of(good), steps_of(bad)) / 2};
  }
  return best;
}

}  // namespace

std::optional<Signature> find_signature(const Trial& good, const Trial& bad, const Focus& focus) {
  auto leak = leak_signature(good, bad, focus);
  // A step that ran out of memory before it could release what it had gathered only looks like a leak.
  if (bad.ending == Ending::oom) {
    const auto findings = judge(bad, {.step_loop = focus.step_loop}).findings;
    if (!findings.empty() && findings[0].kind == Kind::accumulation) leak.reset();
  }
  // A good end that did none of the steps has a low peak for that reason alone.
  if (steps_of(good) == 0 && steps_of(bad) > 0) return leak;
  auto peak = peak_signature(good, bad, focus);
  // A leak raises the peak too, and is the better account of it unless it is a small part.
  const auto explains_peak = [&](const std::optional<Signature>& one) {
    return one && (!peak || 4 * one->finding.bytes >= peak->finding.bytes);
  };
  if (auto garbage = garbage_signature(good, bad, focus);
      explains_peak(garbage) && (!leak || garbage->finding.bytes > leak->finding.bytes))
    return garbage;
  return explains_peak(leak) ? leak : peak;
}

std::optional<Signature> further_signature(const Trial& good, const Trial& rest, const Signature& first,
                                           const Focus& focus) {
  auto other = find_signature(good, rest, focus);
  return other && other->finding.bytes >= std::max(mib, first.finding.bytes / 20) ? other : std::nullopt;
}

Classification classify(const Signature& signature, const Trial& trial) {
  if (!is_measurement(trial.ending)) return {.detail = trial.problem};
  if (const auto guess = steering_guess_in(trial.series)) return {.detail = *guess};
  const bool is_garbage = !signature.leak && signature.finding.kind == Kind::garbage;
  const Metric metric = signature.finding.metric;
  std::optional<double> level;
  bool levels_off = false;
  if (signature.leak) {
    if (const auto pace = pace_like(*signature.leak, trial.series)) {
      level = pace->rate;
      levels_off = !pace->still_climbing;
    }
  } else if (is_garbage) {
    level = garbage_per_step(trial.series, signature.finding.step, metric);
  } else if (const auto peak = demand_of(trial, metric)) {
    level = static_cast<double>(peak->own);
  }
  if (!level) return {.detail = fmt::format("it did not run far enough to measure {}", name_of(metric))};

  const std::string size = format_size(std::llround(*level));
  Classification seen{.bytes = std::llround(*level * (signature.leak ? steps_of(*signature.leak) : 1)),
                      .detail = signature.leak || is_garbage ? size + " per step" : "peak of " + size};
  if (is_garbage)
    seen.bytes = std::llround(static_cast<double>(signature.finding.bytes) * *level / signature.bad_level);
  if (signature.leak && signature.finding.step.empty())
    seen.detail = format_size(std::llround(*level * 1000)) + " per second";
  const double gap = signature.bad_level - signature.good_level;
  const Thresholds thresholds =
      signature.leak && signature.good_level < gap / 10 ? new_leak : change_in_amount;
  const double position = (*level - signature.good_level) / gap;
  if (position >= thresholds.bad_from && levels_off) {
    seen.detail += ", but levelling off, which is like neither end";
  } else if (position >= thresholds.bad_from) {
    seen.result = Result::bad;
  } else if (trial.ending == Ending::oom) {
    seen.detail += " when it ran out of memory, which is like neither end";
  } else if (position > thresholds.good_up_to) {
    seen.detail += ", which is like neither end";
  } else if (steps_of(trial) < signature.least_steps) {
    seen.detail = "it ended after only " + counted(steps_of(trial), "step");
  } else {
    seen.result = Result::good;
  }
  return seen;
}

}  // namespace membisect
