#include "bisect/search/differences.hpp"

#include <algorithm>
#include <cmath>

#include "bisect/search/logged_levels.hpp"
#include "harness/analysis/verdict/freed_growth.hpp"
#include "harness/analysis/verdict/judge.hpp"
#include "harness/analysis/verdict/oom.hpp"
#include "harness/analysis/verdict/readings.hpp"
#include "harness/analysis/verdict/suite.hpp"

namespace membisect {
namespace {

/// The operating system's figure then says more about chance than about the environment.
bool fragments(const Trial& trial) {
  return std::ranges::any_of(growths_in(trial.series), [](const Growth& growth) {
    return growth.finding.metric == Metric::host_reserved && growth.finding.bytes >= 32 * mib;
  });
}

double median_of(const std::vector<Pace>& paces, double Pace::*figure) {
  std::vector<double> all;
  all.reserve(paces.size());
  for (const Pace& pace : paces) all.push_back(pace.*figure);
  return median(all);
}

bool varies(const std::vector<Pace>& paces) {
  const auto [slowest, fastest] = std::ranges::minmax(paces, {}, &Pace::rate);
  return fastest.rate > 1.001 * slowest.rate;
}

double weight_of(const Difference& difference) {
  return explanatory_weight(difference.signature.finding.metric, difference.signature.excess());
}

class Comparer {
 public:
  /// With `takes_any`, a gap of one byte is clear.
  Comparer(Runs good, Runs bad, const Focus& focus, bool takes_any)
      : good_(good), bad_(bad), focus_(focus), takes_any_(takes_any) {
    if (const auto run = step_loop(bad[0].series, focus.step_loop)) loop_ = run->loop->identity();
    if (focus.metric) {
      metrics_ = {*focus.metric};
      return;
    }
    metrics_.assign(all_metrics.begin(), all_metrics.end());
    if (fragments(good[0]) || fragments(bad[0])) std::erase(metrics_, Metric::host_pss);
    std::erase_if(metrics_, [&](Metric metric) { return !is_meaningful(bad[0].series, metric); });
  }

  std::vector<Difference> run() {
    if (focus_.logged) {
      add_logged();
      return std::move(found_);
    }
    add_leaks();
    // A good environment that did none of the steps has a low peak for that reason alone.
    if (steps_of(good_[0]) > 0 || steps_of(bad_[0]) == 0) {
      add_garbage();
      for (const Metric metric : metrics_) add_peak(metric);
    }
    return std::move(found_);
  }

 private:
  /// A flaky leak is not in every run.
  [[nodiscard]] std::pair<std::size_t, std::vector<Growth>> leaks_of_bad_side() const {
    std::pair<std::size_t, std::vector<Growth>> chosen;
    Bytes largest = 0;
    for (std::size_t run = 0; run < bad_.size(); ++run) {
      std::vector<Growth> leaks = growths_in(bad_[run].series, focus_.step_loop);
      std::erase_if(leaks, [&](const Growth& growth) {
        const bool is_setting_up =
            growth.run.is_clock() && (growth.run.is_brief || growth.role == Role::setup);
        return is_setting_up || !growth.finding.is_climbing() ||
               std::ranges::count(metrics_, growth.finding.metric) == 0;
      });
      Bytes bytes = 0;
      for (const Growth& leak : leaks)
        bytes += counts_live_bytes(leak.finding.metric) ? leak.finding.bytes : 1;
      if (bytes <= largest + std::min(largest, mib)) continue;
      largest = bytes;
      chosen = {run, std::move(leaks)};
    }
    return chosen;
  }

  void add_leaks() {
    const auto [run, leaks] = leaks_of_bad_side();
    // A step that ran out of memory before it could release what it had gathered only looks like a leak.
    if (bad_[run].ending == Ending::oom) {
      const auto findings = judge(bad_[run], {.step_loop = focus_.step_loop}).findings;
      if (!findings.empty() && findings[0].kind == Kind::accumulation) return;
    }
    for (const Growth& growth : leaks) add_leak(growth, run);
  }

  void add_leak(const Growth& growth, std::size_t run) {
    const auto paces_in = [&](Runs runs) {
      std::vector<Pace> paces;
      for (const Trial& trial : runs) {
        if (const auto pace = pace_like(growth, trial.series)) paces.push_back(*pace);
      }
      return paces;
    };
    const std::vector<Pace> good = paces_in(good_);
    const std::vector<Pace> bad = paces_in(bad_);
    if (good.empty() || bad.empty()) return;
    Difference leak{.signature = {growth.finding, growth}, .run = run};
    Signature& signature = leak.signature;
    const double good_rate = median_of(good, &Pace::rate);
    const bool both_leak = good[0].still_climbing && bad[0].still_climbing && good_rate > 0 &&
                           signature.bytes_at(good_rate) >= static_cast<double>(mib);
    if (both_leak && !takes_any_ && is_same_leak(signature, good, bad)) return;
    for (const Pace& pace : good) leak.levels.good.push_back(level_at(signature, pace));
    for (const Pace& pace : bad) leak.levels.bad.push_back(level_at(signature, pace));
    const double late_gap = std::ranges::max(bad, {}, &Pace::late_rate).late_rate - good_rate;
    const double gap = std::ranges::max(leak.levels.bad) - good_rate;
    signature.shows_late = !signature.counts_total && !growth.finding.step.empty() && late_gap >= 0.6 * gap;
    // Beside a leak that both environments have, what stops rising is a higher peak.
    if (both_leak && !signature.counts_total && late_gap < gap / 10 &&
        2 * median_of(good, &Pace::late_rate) > good_rate)
      return;
    add(std::move(leak), info_of(growth.finding.metric).leak_margin);
  }

  /// Whether other steps or another speed explain how two leaks differ. Notes what that adds to a peak.
  bool is_same_leak(Signature& signature, const std::vector<Pace>& good, const std::vector<Pace>& bad) {
    const auto ratio_of = [&](double Pace::*figure) {
      return std::log(median_of(bad, figure) / median_of(good, figure));
    };
    const double step = median_of(good, &Pace::rate) + median_of(bad, &Pace::rate);
    double& excused = excused_[signature.finding.metric];
    const bool steps_differ =
        good[0].steps != bad[0].steps && good_[0].ending == Ending::exit && bad_[0].ending == Ending::exit;
    // What a timer keeps never repeats to the byte, as a run without a flaky leak does.
    const bool repeats = !varies(good) && (good.size() >= 4 || !varies(bad) ||
                                           !varies({good[0], std::ranges::min(bad, {}, &Pace::rate)}));
    const bool follows_time = !repeats && std::abs(ratio_of(&Pace::per_second)) < ratio_of(&Pace::rate) / 2;
    // Workers get their shares of the requests by chance.
    const bool is_shared_out = signature.finding.step == "request";
    if (follows_time || ((steps_differ || is_shared_out) && std::abs(ratio_of(&Pace::rate)) < 0.01)) {
      const double most = std::ranges::max(bad, {}, &Pace::whole).whole;
      excused = std::max(excused, 1.1 * most - std::ranges::min(good, {}, &Pace::whole).whole + 3 * step);
      return true;
    }
    if (!steps_differ || is_shared_out) return false;
    signature.counts_total = true;
    excused = std::max(excused, 3 * step);
    return median_of(bad, &Pace::total) - median_of(good, &Pace::total) < 3 * step;
  }

  void add_logged() {
    if (!add(measured({{.kind = Kind::figure, .process = "main", .logged = focus_.logged}}), logged_margin))
      return;
    Signature& signature = found_.back().signature;
    signature.least_steps = 0;
    signature.finding.logged->good = good_[0].series.logged_figure;
    signature.finding.logged->bad = bad_[0].series.logged_figure;
  }

  /// The height of its rises depends on when the collector runs, but the garbage made in a step does not.
  void add_garbage() {
    for (const Finding& finding : released_climbs_in(bad_[0].series, focus_.step_loop)) {
      if (finding.kind != Kind::garbage || finding.bytes < mib ||
          focus_.metric.value_or(finding.metric) != finding.metric)
        continue;
      if (add(measured({finding}), {std::nullopt, 1, 3})) return;
    }
  }

  /// Pages and reserves creep by chance, which says nothing about a peak of live bytes.
  [[nodiscard]] double excused_in(Metric peak) const {
    double most = 0;
    for (const auto& [leak, bytes] : excused_) {
      if (is_on_device(leak) == is_on_device(peak) && (counts_live_bytes(leak) || !counts_live_bytes(peak)))
        most = std::max(most, bytes);
    }
    return most;
  }

  void add_peak(Metric metric) {
    // What a trial that ran out of memory would have needed is not known, so nothing is known to be higher.
    if (good_[0].ending == Ending::oom) return;
    if (bad_[0].series.used_virtual_gpu() && !virtual_gpu_predicts(metric)) return;
    Difference peak = measured({{.kind = Kind::peak, .metric = metric}});
    Margin margin = focus_.peak_gap > 0 ? Margin{std::nullopt, focus_.peak_gap} : info_of(metric).peak_margin;
    const auto excused = std::llround(excused_in(metric));
    margin.wide += excused;
    if (margin.least) *margin.least += excused;
    if (!add(std::move(peak), margin)) return;
    Difference& added = found_.back();
    Signature& signature = added.signature;
    while (level_in(signature, bad_[added.run]) < signature.bad_level) ++added.run;
    const Peak high = demand_of(bad_[added.run], metric).value();
    signature.finding = {.kind = metric == Metric::cuda_reserved ? Kind::fragmentation : Kind::peak,
                         .metric = metric,
                         .rank = high.rank,
                         .process = high.in_worker ? "worker" : "main",
                         .bytes = high.own - std::llround(signature.good_level),
                         .device = high.device,
                         .demand = high.own,
                         .is_lower_bound = bad_[added.run].ending == Ending::oom,
                         .test = test_with_higher_peak(good_[0].series, bad_[added.run].series, metric)};
  }

  [[nodiscard]] Difference measured(Signature signature) const {
    signature.loop = loop_;
    signature.least_steps = std::min(steps_of(good_[0], loop_), steps_of(bad_[0], loop_)) / 2;
    Difference difference{signature};
    for (auto [runs, levels] :
         {std::pair(good_, &difference.levels.good), std::pair(bad_, &difference.levels.bad)}) {
      for (const Trial& trial : runs) {
        if (const auto level = level_in(signature, trial)) levels->push_back(*level);
      }
    }
    return difference;
  }

  bool add(Difference difference, Margin margin) {
    Signature& signature = difference.signature;
    const double scale = signature.leak ? signature.bytes_at(1) : 1;
    Levels bytes = difference.levels;
    for (auto* side : {&bytes.good, &bytes.bad}) {
      for (double& level : *side) level *= scale;
    }
    if (takes_any_) margin = {std::nullopt, 1};
    difference.gap = gap_between(bytes, margin);
    if (difference.gap == Gap::none) return false;
    signature.is_flaky = difference.gap == Gap::flaky;
    signature.good_level = std::ranges::max(difference.levels.good);
    std::vector<double> shown = difference.levels.bad;
    if (difference.gap == Gap::flaky || difference.gap == Gap::sporadic) {
      const double highest = std::ranges::max(shown);
      std::erase_if(shown, [&](double level) { return 2 * level < signature.good_level + highest; });
    }
    signature.bad_level = std::ranges::min(shown);
    found_.push_back(std::move(difference));
    return true;
  }

  Runs good_;
  Runs bad_;
  const Focus& focus_;
  bool takes_any_;
  std::string loop_;
  std::vector<Metric> metrics_;
  std::map<Metric, double> excused_;  // of a peak, by the metric of the leak that both sides have
  std::vector<Difference> found_;
};

}  // namespace

std::vector<Difference> differences_between(Runs good, Runs bad, const Focus& focus) {
  return Comparer(good, bad, focus, false).run();
}

std::optional<Difference> strongest_of(const std::vector<Difference>& differences) {
  const Difference* leak = nullptr;
  const Difference* garbage = nullptr;
  const Difference* peak = nullptr;
  for (const Difference& one : differences) {
    const Signature& signature = one.signature;
    const Difference*& best = signature.leak ? leak : signature.is_garbage() ? garbage : peak;
    // A GPU's reserve that is higher with no more allocated in it is what fragmentation is.
    const bool follows_allocated = &best == &peak && peak != nullptr &&
                                   signature.finding.metric == Metric::cuda_reserved &&
                                   4 * peak->signature.excess() >= signature.excess();
    if (best == nullptr || (weight_of(one) > weight_of(*best) && !follows_allocated)) best = &one;
  }
  // A leak raises the peak too, and is the better account of it unless it is a small part.
  const auto explains_peak = [&](const Difference* one) {
    if (one == nullptr || peak == nullptr) return one != nullptr;
    // Holes in the heap raise no peak of live bytes, but come with larger blocks, and vary by chance.
    if (one->signature.finding.metric == Metric::host_reserved &&
        counts_live_bytes(peak->signature.finding.metric))
      return weight_of(*one) >= weight_of(*peak);
    return 4 * one->signature.excess() >= peak->signature.excess();
  };
  if (explains_peak(garbage) && (leak == nullptr || garbage->signature.excess() > leak->signature.excess()))
    return *garbage;
  if (explains_peak(leak)) return *leak;
  return peak == nullptr ? std::nullopt : std::optional(*peak);
}

std::optional<Signature> find_signature(const Trial& good, const Trial& bad, const Focus& focus) {
  std::vector<Difference> found = differences_between({&good, 1}, {&bad, 1}, focus);
  std::erase_if(found, [](const Difference& one) { return !is_proven(one.gap); });
  const auto strongest = strongest_of(found);
  return strongest ? std::optional(strongest->signature) : std::nullopt;
}

std::optional<Signature> signature_like(const Finding& known, const Trial& good, const Trial& bad,
                                        const std::string& step_loop) {
  const Focus focus{known.metric, step_loop, 0, known.logged};
  std::vector<Difference> found = Comparer({&good, 1}, {&bad, 1}, focus, true).run();
  std::erase_if(found, [&](const Difference& one) { return one.signature.finding.shape != known.shape; });
  const auto strongest = strongest_of(found);
  return strongest ? std::optional(strongest->signature) : std::nullopt;
}

}  // namespace membisect
