#include "bisect/bisection.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "bisect/attribution.hpp"
#include "bisect/brief_search.hpp"
#include "bisect/evidence.hpp"
#include "bisect/gpu_outcomes.hpp"
#include "bisect/inquiry.hpp"
#include "bisect/trial_limits.hpp"
#include "harness/verdict/forecast.hpp"
#include "harness/verdict/judge.hpp"
#include "harness/verdict/steering.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// Unwinds the bisect when one of its ends gives no measurement.
struct BrokenEnd {
  std::string why;
};

class Bisection {
 public:
  Bisection(const BisectOptions& options, Bench& bench, Progress& progress)
      : options_(options),
        bench_(bench),
        progress_(progress),
        focus_(options.focus()),
        diagnostician_(bench, options.limits, options.reuse()),
        means_{options, bench, diagnostician_, result_, progress} {}

  BisectResult run() {
    const std::vector<Lock> locks = bench_.resolve_ends({options_.good, options_.bad}, options_.gpus);
    result_.good = locks[0];
    result_.bad = locks[1];
    try {
      result_.conclusion = compare_and_search(first_limits(options_.limits));
    } catch (const BrokenEnd& broken) {
      result_.conclusion = {Outcome::inconclusive, broken.why};
    }
    diagnose_conclusion();
    if (const std::string changed = bench_.changed_input(); !changed.empty()) {
      result_.conclusion = {Outcome::inconclusive,
                            changed +
                                " changed while the trials ran, so they did not all run the same "
                                "program; run the same command again"};
    }
    if (good_ && bad_) heed_dependency_files();
    if (result_.bad.is_virtual && good_ && !good_->latest.series.used_virtual_gpu() &&
        !bad_->latest.series.used_virtual_gpu()) {
      result_.measured_on = "cpu";
      result_.conclusion.reason += " (the program never used the GPU)";
    } else if (result_.bad.is_virtual) {
      limit_to_what_virtual_gpus_show(result_.conclusion, point_of(result_.good), point_of(result_.bad));
    }
    return finished();
  }

  BisectResult run_bad_end() {
    result_.bad = bench_.resolve_ends({options_.bad}, options_.gpus)[0];
    try {
      bad_ = measure_end(result_.bad, first_limits(options_.limits), "bad", options_.bad.label);
      result_.conclusion = explain_alone(bad_->latest);
    } catch (const BrokenEnd& broken) {
      result_.conclusion = {Outcome::inconclusive, broken.why};
    }
    diagnose_conclusion();
    return finished();
  }

 private:
  /// The two sides that the answer's figures are of: the first culprit's, or else the ends.
  [[nodiscard]] std::pair<const Tried*, const Tried*> named_sides() const {
    if (const auto& culprits = result_.conclusion.culprits; !culprits.empty())
      return {&trials_->tried.at(culprits[0].good_side), &trials_->tried.at(culprits[0].bad_side)};
    return {good_ ? &*good_ : nullptr, bad_ ? &*bad_ : nullptr};
  }

  /// `rev` changes the source alone, though the user may expect it to bring that revision's packages.
  void heed_dependency_files() {
    const Repository* repository = bench_.repository();
    const auto factors = differing_factors(point_of(result_.good), point_of(result_.bad));
    if (repository == nullptr || std::ranges::any_of(factors, is_package_factor)) return;
    const auto files = repository->changed_dependency_files(result_.good.rev, result_.bad.rev);
    if (files.empty()) return;
    Conclusion& conclusion = result_.conclusion;
    if (conclusion.outcome == Outcome::no_difference) conclusion.outcome = Outcome::inconclusive;
    conclusion.reason += fmt::format(
        "; {} changed between the two revisions, but both ran with the same packages, so name each end's own "
        "in its ENV to test those",
        join(files));
  }

  BisectResult finished() {
    const auto [good, bad] = named_sides();
    for (const auto& [name, side] : {std::pair("bad", bad), std::pair("good", good)}) {
      if (side == nullptr) continue;
      std::ranges::move(curves_of(side->latest, result_.finding ? &*result_.finding : nullptr, name),
                        std::back_inserter(result_.curves));
    }
    result_.exhibit = exhibit();
    result_.diagnostic_runs = diagnostician_.runs();
    result_.seconds = monotonic_seconds() - started_;
    return result_;
  }

  Conclusion explain_alone(const Trial& bad) {
    limits_ = limits_like(bad, first_limits(options_.limits));
    const Judgement judgement = judge(bad, {.step_loop = focus_.step_loop});
    result_.steps = judgement.steps;
    for (const Finding& finding : judgement.findings) {
      const bool may_be_bounded = finding.shape && !finding.is_climbing() && finding.shape != Shape::sawtooth;
      if (may_be_bounded || focus_.metric.value_or(finding.metric) != finding.metric) continue;
      result_.finding = finding;
      return {Outcome::workload, "the program shows " + describe_one(finding)};
    }
    return {Outcome::inconclusive, "there is no growth to reproduce: " + judgement.reason};
  }

  [[nodiscard]] std::optional<Exhibit> exhibit() const {
    const Outcome outcome = result_.conclusion.outcome;
    if (!result_.finding || outcome == Outcome::inconclusive || outcome == Outcome::reversed)
      return std::nullopt;
    const auto [good, bad] = named_sides();
    Exhibit exhibit{*result_.finding, {bad->lock, bad->latest}, std::nullopt, limits_};
    if (outcome == Outcome::workload || outcome == Outcome::capacity) return exhibit;
    exhibit.good = {good->lock, good->latest};
    if (brief_) shorten(exhibit, *brief_, focus_);
    return exhibit;
  }

  void diagnose(Finding& finding, const Tried& bad, const Tried* good) {
    if (!options_.diagnose) return;
    const auto baseline = good != nullptr ? std::optional(good->patient()) : std::nullopt;
    diagnostician_.diagnose(finding, bad.patient(), baseline ? &*baseline : nullptr);
  }

  void diagnose_conclusion() {
    Conclusion& conclusion = result_.conclusion;
    if (!result_.finding || conclusion.outcome == Outcome::inconclusive ||
        conclusion.outcome == Outcome::reversed || conclusion.outcome == Outcome::capacity)
      return;
    if (!conclusion.culprits.empty()) result_.finding = conclusion.culprits[0].finding;
    const auto [good, bad] = named_sides();
    diagnose(*result_.finding, *bad, conclusion.outcome == Outcome::workload ? nullptr : good);
    result_.sites = diagnostician_.sites();
    for (Culprit& change : conclusion.culprits.empty() ? conclusion.suspects : conclusion.culprits) {
      if (change.group == 1) change.finding = *result_.finding;
    }
  }

  [[nodiscard]] Wanted end(const Lock& lock, const Limits& limits, const std::string& side,
                           const std::string& label) const {
    return {lock, limits, options_.reuse(), fmt::format("the {} end, {}", side, label)};
  }

  Tried measure_end(const Lock& lock, const Limits& limits, const std::string& side,
                    const std::string& label) {
    return take_end(bench_.measure_ends({end(lock, limits, side, label)})[0], lock, side, label);
  }

  Tried take_end(const Measured& measured, const Lock& lock, const std::string& side,
                 const std::string& label) {
    const Trial& trial = measured.trial;
    const auto guess = steering_guess_in(trial.series);
    const bool ran = is_measurement(trial.ending) && !guess;
    if (result_.measured_on == "cpu") result_.measured_on = trial.series.measured_on();
    add_evidence(result_, {label, ran ? side + " end" : "skipped", figures_in(trial, focus_.step_loop)},
                 &measured, progress_);
    if (ran) {
      result_.peaks[side] = judge(trial).peaks;
      return {lock, label, trial, {trial}, side + " end"};
    }
    result_.log_tail = trial.log_tail;
    result_.log = trial.log;
    throw BrokenEnd{guess ? fmt::format("at the {} end ({}), {}", side, label, *guess)
                          : fmt::format("the {} end ({}) did not run: {}", side, label, trial.problem)};
  }

  void measure_ends(const Limits& first) {
    // Unless the user says how much to watch, the good end must wait for the bad one to show it.
    std::vector<Wanted> wanted{end(result_.bad, first, "bad", options_.bad.label)};
    if (first.steps && !first.duration)
      wanted.push_back(end(result_.good, first, "good", options_.good.label));
    const std::vector<Measured> measured = bench_.measure_ends(wanted);
    bad_ = take_end(measured[0], result_.bad, "bad", options_.bad.label);
    limits_ = limits_like(bad_->latest, first);
    result_.steps = judge(bad_->latest, {.step_loop = focus_.step_loop}).steps;
    good_ = measured.size() > 1 ? take_end(measured[1], result_.good, "good", options_.good.label)
                                : measure_end(result_.good, limits_, "good", options_.good.label);
    trials_.emplace(means_, limits_);
  }

  Conclusion compare_and_search(Limits first) {
    measure_ends(first);
    if (const auto shortage = shortage_on_bad_card(good_->latest, bad_->latest);
        shortage && !result_.bad.hardware.empty()) {
      Tried moved = bad_end_on_good_card();
      if (!find_signature(good_->latest, moved.latest, focus_))
        return lack_of_capacity(*shortage, moved.lock);
      bad_ = std::move(moved);
    }
    if (const auto between =
            options_.search.scans ? Inquiry(means_, *trials_).scan(*good_, *bad_) : std::nullopt) {
      progress_.note("the bad end is no worse than the good one, but a release between them is");
      bad_ = between;
    }
    const Comparison comparison = trials_->compare(*good_, *bad_, compare_ends);
    if (const auto* difference = std::get_if<Difference>(&comparison)) return search(difference->signature);
    if (const auto* settled = std::get_if<Settled>(&comparison)) {
      result_.finding = settled->finding;
      const Outcome outcome = settled->conclusion.outcome;
      const bool may_mask =
          settled->finding && (outcome == Outcome::workload || outcome == Outcome::reversed);
      return (may_mask ? search_masked_leak() : std::nullopt).value_or(settled->conclusion);
    }
    progress_.note("both ends may still have been loading their data; watching them for longer");
    first.duration = longest_watch;
    first.until_settled = false;
    return compare_and_search(first);
  }

  /// A leak that was mended can hide a new one in the sum.
  std::optional<Conclusion> search_masked_leak() {
    const std::vector<Growth> growths = growths_in(bad_->latest.series, focus_.step_loop);
    const auto leak = std::ranges::find_if(growths, [&](const Growth& growth) {
      const Finding& finding = growth.finding;
      return finding.is_climbing() && finding.bytes >= mib &&
             focus_.metric.value_or(finding.metric) == finding.metric;
    });
    const auto locus =
        leak == growths.end() ? std::nullopt : new_leak_between(*good_, *bad_, leak->finding, *trials_);
    if (!locus) return std::nullopt;
    if (locus->holder.empty())
      return search({.finding = leak->finding, .leak = *leak, .bad_level = leak->rate, .locus = locus});
    return Conclusion{
        Outcome::inconclusive,
        fmt::format(
            "both ends grow at {}, but only at the bad end does {} hold it, so one leak may have taken "
            "the place of another; bisect from an environment that does not grow",
            locus->site, locus->holder)};
  }

  Conclusion search(Signature signature) {
    Finding& finding = result_.finding.emplace(signature.finding);
    if (bad_->latest.ending != Ending::oom && finding.is_climbing())
      finding.forecast = forecast_for(finding, {finding}, bad_->latest.series);
    if (!options_.searches) return {Outcome::found, "the bad end shows " + describe_one(finding)};
    if (differing_factors(point_of(good_->lock), point_of(bad_->lock)).size() >= least_factors_for_hint) {
      Finding hint = finding;
      diagnose(hint, *bad_, &*good_);
      finding.callee = hint.callee;
    }
    brief_ = search_briefly(signature, *good_, *bad_, *trials_, means_);
    Conclusion first = brief_ ? brief_->conclusion : Inquiry(means_, *trials_).run(signature, *good_, *bad_);
    restate_findings(first, *trials_);
    if (signature.locus) return first;
    signature.locus = locus_missed_by(first, *bad_, *trials_);
    if (!signature.locus) return first;
    progress_.note("that boundary's growth is not at the bad end's place; searching again for " +
                   signature.locus->site);
    brief_.reset();
    Conclusion second = Inquiry(means_, *trials_).run(signature, *good_, *bad_);
    restate_findings(second, *trials_);
    return better_answer(std::move(first), std::move(second), *signature.locus, *trials_);
  }

  /// An OOM hides what the bad end's software needs. The good end's card has room to show it.
  Tried bad_end_on_good_card() {
    Lock moved = result_.bad;
    moved.hardware["gpu"] = result_.good.hardware["gpu"];
    if (!bench_.placement().obstacle_to(moved.hardware).empty())
      assign(moved.hardware, "driver", value_in(result_.good.hardware, "driver"));
    if (const std::string obstacle = bench_.placement().obstacle_to(contents_of(moved)); !obstacle.empty()) {
      throw BrokenEnd{
          "the bad end's card is too small for either end, and the bad end cannot move to the other: " +
          obstacle};
    }
    if (point_of(moved) == point_of(result_.good)) return *good_;
    return measure_end(moved, limits_, "bad", options_.bad.label + " on the " + moved.hardware["gpu"]);
  }

  Conclusion lack_of_capacity(const Shortage& shortage, const Lock& moved) {
    result_.finding = shortage.finding;
    Conclusion conclusion{Outcome::capacity, shortage.reason};
    for (const std::string& factor : differing_factors(point_of(result_.good), point_of(moved))) {
      if (!is_package_factor(factor) || bench_.resolver().roots().contains(factor))
        conclusion.cleared.push_back(factor);
    }
    return conclusion;
  }

  const BisectOptions& options_;
  Bench& bench_;
  Progress& progress_;
  Focus focus_;
  Diagnostician diagnostician_;
  BisectResult result_;
  SearchMeans means_;
  Seconds started_ = monotonic_seconds();
  Limits limits_;
  std::optional<Tried> good_;
  std::optional<Tried> bad_;      // on the good end's card, if its own is too small to show what it needs
  std::optional<Trials> trials_;  // whole ones
  std::optional<BriefAnswer> brief_;
};

}  // namespace

BisectResult bisect(const BisectOptions& options, Bench& bench, Progress& progress) {
  return Bisection(options, bench, progress).run();
}

BisectResult examine_bad_end(const BisectOptions& options, Bench& bench, Progress& progress) {
  return Bisection(options, bench, progress).run_bad_end();
}

}  // namespace membisect
