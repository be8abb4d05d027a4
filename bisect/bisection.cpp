#include "bisect/bisection.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "bisect/brief_search.hpp"
#include "bisect/evidence.hpp"
#include "bisect/gpu_outcomes.hpp"
#include "bisect/inquiry.hpp"
#include "harness/diagnosis/diagnostician.hpp"
#include "harness/trial/monitor.hpp"
#include "harness/verdict/cards.hpp"
#include "harness/verdict/forecast.hpp"
#include "harness/verdict/judge.hpp"
#include "harness/verdict/loop_runs.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// The limits for all other trials, so that they are watched for as long as the bad end was.
Limits learnt_from(const Trial& bad, Limits limits) {
  limits.until_settled = false;
  // A release that hangs must not hang the search.
  if (!limits.timeout) limits.timeout = std::max(600.0, 10 * bad.seconds);
  const auto loop = step_loop(bad.series, limits.step_loop);
  if (bad.ending == Ending::oom && !limits.steps && !limits.duration) {
    // Well past the step at which the bad end gave out. The job itself may be meant to run for days.
    if (loop) {
      limits.steps = 2 * loop->loop->iterations + 20;
      limits.step_loop = loop->loop->identity();
    }
    limits.until_settled = !loop;
  }
  if (bad.ending != Ending::settled && bad.ending != Ending::duration) return limits;
  if (loop && loop->loop->iterations > 0) {
    limits.steps = loop->loop->iterations;
    limits.step_loop = loop->loop->identity();
    limits.duration.reset();
  } else if (!limits.duration) {
    limits.duration = bad.seconds;
  }
  return limits;
}

class Bisection {
 public:
  Bisection(const BisectOptions& options, Bench& bench, Progress& progress)
      : options_(options), bench_(bench), progress_(progress), focus_(options.focus()) {}

  BisectResult run() {
    const Seconds started = monotonic_seconds();
    const std::vector<Lock> locks = bench_.resolve_ends({options_.good, options_.bad}, options_.gpus);
    result_.good = locks[0];
    result_.bad = bad_lock_ = locks[1];
    result_.conclusion = compare_ends(first_limits());
    diagnose_conclusion();
    if (const std::string changed = bench_.changed_input(); !changed.empty()) {
      result_.conclusion = {Outcome::inconclusive,
                            changed +
                                " changed while the trials ran, so they did not all run the same "
                                "program; run the same command again"};
    }
    if (result_.bad.is_virtual)
      limit_to_what_virtual_gpus_show(result_.conclusion, point_of(result_.good), point_of(result_.bad));
    return finished(started);
  }

  BisectResult run_bad_end() {
    const Seconds started = monotonic_seconds();
    result_.bad = bad_lock_ = bench_.resolve_ends({options_.bad}, options_.gpus)[0];
    const auto bad = measure_end(bad_lock_, first_limits(), "bad", options_.bad);
    result_.conclusion = bad ? explain_alone(*bad) : Conclusion{Outcome::inconclusive, broken_end_};
    diagnose_conclusion();
    return finished(started);
  }

 private:
  [[nodiscard]] Limits first_limits() const {
    Limits first = options_.limits;
    first.until_settled = !first.steps && !first.duration;
    return first;
  }

  BisectResult finished(Seconds started) {
    for (const auto& [side, trial] : ends_) {
      std::ranges::move(curves_of(trial, result_.finding ? &*result_.finding : nullptr, side),
                        std::back_inserter(result_.curves));
    }
    result_.exhibit = exhibit();
    result_.seconds = monotonic_seconds() - started;
    return result_;
  }

  Conclusion explain_alone(const Trial& bad) {
    limits_ = learnt_from(bad, first_limits());
    const Judgement judgement = judge(bad, {.step_loop = focus_.step_loop});
    result_.steps = judgement.steps;
    for (const Finding& finding : judgement.findings) {
      const bool is_bounded = finding.shape == Shape::plateau || finding.shape == Shape::jump;
      if (is_bounded || focus_.metric.value_or(finding.metric) != finding.metric) continue;
      result_.finding = finding;
      return {Outcome::workload, "the program shows " + describe_one(finding)};
    }
    return {Outcome::inconclusive, "there is no growth to reproduce: " + judgement.reason};
  }

  /// One of the environments that confirmed a culprit. Its trial is stored.
  std::optional<Witness> witness_at(const Point& point) {
    const auto resolved = bench_.resolve({point});
    const auto* lock = std::get_if<Lock>(&resolved);
    if (lock == nullptr || point_of(*lock) != point) return std::nullopt;
    const auto measured = bench_.measure({*lock, limits_, Reuse::if_it_ran, "a side of the culprit"});
    const auto* ran = std::get_if<Measured>(&measured);
    if (ran == nullptr || !is_measurement(ran->trial.ending)) return std::nullopt;
    return Witness{*lock, ran->trial};
  }

  std::optional<Exhibit> exhibit() {
    const Conclusion& conclusion = result_.conclusion;
    if (!result_.finding || conclusion.outcome == Outcome::inconclusive ||
        conclusion.outcome == Outcome::reversed)
      return std::nullopt;
    Exhibit exhibit{*result_.finding, {bad_lock_, ends_.at("bad")}, std::nullopt, limits_};
    if (conclusion.outcome == Outcome::workload || conclusion.outcome == Outcome::capacity) return exhibit;
    exhibit.good = {result_.good, ends_.at("good")};
    if (brief_) {
      const Finding& part = brief_->opening.signature.finding;
      std::tie(exhibit.finding.bytes, exhibit.finding.window, exhibit.finding.onset) =
          std::tie(part.bytes, part.window, part.onset);
      std::tie(exhibit.good->trial, exhibit.bad.trial) = std::tie(brief_->opening.good, brief_->opening.bad);
    }
    if (conclusion.culprits.empty()) return exhibit;
    const auto bad = witness_at(conclusion.culprits[0].bad_side);
    const auto good = witness_at(conclusion.culprits[0].good_side);
    if (bad && good) std::tie(exhibit.bad, exhibit.good) = std::tie(*bad, good);
    return exhibit;
  }

  void diagnose(bool has_good_end) {
    if (!options_.diagnose || !result_.finding || undiagnosed_) return;
    undiagnosed_ = describe(*result_.finding);
    std::optional<Patient> good;
    if (has_good_end) good.emplace(Patient{result_.good, ends_.at("good"), "the good end"});
    Diagnostician diagnostician(bench_, options_.limits, options_.fresh ? Reuse::never : Reuse::if_it_ran);
    diagnostician.diagnose(*result_.finding, {bad_lock_, ends_.at("bad"), "the bad end"},
                           good ? &*good : nullptr);
    result_.diagnostic_runs = diagnostician.runs();
    result_.sites = diagnostician.sites();
  }

  void diagnose_conclusion() {
    Conclusion& conclusion = result_.conclusion;
    if (conclusion.outcome == Outcome::inconclusive || conclusion.outcome == Outcome::reversed ||
        conclusion.outcome == Outcome::capacity)
      return;
    diagnose(conclusion.outcome != Outcome::workload);
    for (auto* changes : {&conclusion.culprits, &conclusion.suspects}) {
      for (Culprit& change : *changes) {
        if (describe(change.finding) == undiagnosed_) change.finding = *result_.finding;
      }
    }
  }

  [[nodiscard]] Wanted end(const Lock& lock, const Limits& limits, const std::string& side,
                           const EnvSpec& spec) const {
    return {lock, limits, options_.fresh ? Reuse::never : Reuse::if_it_ran,
            fmt::format("the {} end, {}", side, spec.label)};
  }

  std::optional<Trial> measure_end(const Lock& lock, const Limits& limits, const std::string& side,
                                   const EnvSpec& spec) {
    return take_end(bench_.measure_ends({end(lock, limits, side, spec)})[0], side, spec);
  }

  /// Nothing when the end did not run as asked; the result then holds its log.
  std::optional<Trial> take_end(Measured measured, const std::string& side, const EnvSpec& spec) {
    const Judgement judgement = judge(measured.trial, {.step_loop = focus_.step_loop});
    const auto guess = steering_guess_in(measured.trial.series);
    const bool ran = is_measurement(measured.trial.ending) && !guess;
    if (result_.measured_on == "cpu") result_.measured_on = measured.trial.series.measured_on();
    add_evidence(result_, {spec.label, ran ? side + " end" : "skipped", judgement.reason}, &measured,
                 progress_);
    if (ran) return ends_[side] = std::move(measured.trial);
    result_.log_tail = measured.trial.log_tail;
    result_.log = measured.trial.log;
    broken_end_ = fmt::format("the {} end ({}) did not run: {}", side, spec.label, measured.trial.problem);
    if (guess) broken_end_ = fmt::format("at the {} end ({}), {}", side, spec.label, *guess);
    return std::nullopt;
  }

  Conclusion compare_ends(const Limits& first) {
    // Unless the user says how much to watch, the good end must wait for the bad one to show it.
    std::vector<Wanted> wanted{end(result_.bad, first, "bad", options_.bad)};
    if (first.steps && !first.duration) wanted.push_back(end(result_.good, first, "good", options_.good));
    const std::vector<Measured> measured = bench_.measure_ends(wanted);
    auto bad = take_end(measured[0], "bad", options_.bad);
    if (!bad) return {Outcome::inconclusive, broken_end_};
    limits_ = learnt_from(*bad, first);
    result_.steps = judge(*bad, {.step_loop = focus_.step_loop}).steps;
    const auto good = measured.size() > 1 ? take_end(measured[1], "good", options_.good)
                                          : measure_end(result_.good, limits_, "good", options_.good);
    if (!good) return {Outcome::inconclusive, broken_end_};

    if (const auto shortage = shortage_on_bad_card(*good, *bad); shortage && !result_.bad.hardware.empty()) {
      if (!move_bad_end_to_good_card(*bad)) return {Outcome::inconclusive, broken_end_};
      if (!find_signature(*good, *bad, focus_)) return lack_of_capacity(*shortage);
    }
    Inquiry inquiry(options_, limits_, bench_, result_, progress_);
    if (const auto between =
            options_.search.scans ? inquiry.scan({result_.good, *good}, {bad_lock_, *bad}) : std::nullopt) {
      progress_.note("the bad end is no worse than the good one, but a release between them is");
      bad_lock_ = between->lock;
      bad = ends_["bad"] = between->trial;
    }
    if (const auto signature = find_signature(*good, *bad, focus_)) {
      result_.finding = signature->finding;
      if (bad->ending != Ending::oom && signature->finding.is_climbing())
        result_.finding->forecast = forecast_for(signature->finding, {signature->finding}, bad->series);
      if (!options_.searches)
        return {Outcome::found, "the bad end shows " + describe_one(signature->finding)};
      // Its line is a hint for the search.
      if (differing_factors(point_of(result_.good), point_of(bad_lock_)).size() >= least_factors_for_hint)
        diagnose(true);
      brief_ = search_briefly(*signature, {result_.good, *good}, {bad_lock_, *bad}, limits_,
                              {options_, bench_, result_, progress_});
      if (brief_) {
        limits_ = brief_->limits;
        return brief_->conclusion;
      }
      return inquiry.run(*signature, {result_.good, *good}, {bad_lock_, *bad});
    }
    // NOLINTNEXTLINE(readability-suspicious-call-argument)
    if (const auto reversed = find_signature(*bad, *good, focus_)) {
      result_.finding = reversed->finding;
      return {Outcome::reversed, "the good end is the worse one; swap --good and --bad to find the change"};
    }
    const auto loop = step_loop(bad->series, focus_.step_loop);
    const bool may_be_loading = loop && focus_.step_loop.empty() && !loop->is_in_training_process();
    if (may_be_loading && bad->ending == Ending::settled && bad->seconds < longest_watch) {
      progress_.note("both ends may still have been loading their data; watching them for longer");
      return compare_ends({.duration = longest_watch, .timeout = first.timeout});
    }
    Conclusion conclusion = explain_likeness(*good, *bad);
    if (may_be_loading && conclusion.outcome == Outcome::workload && bad->ending != Ending::exit) {
      conclusion.reason += fmt::format(
          "; they were stopped in the loop at {}, so if that only loads data, name the main loop with --step",
          loop->loop->place());
    }
    return conclusion;
  }

  /// An OOM hides what the bad end's software needs. The good end's card has room to show it.
  bool move_bad_end_to_good_card(Trial& bad) {
    bad_lock_.hardware["gpu"] = result_.good.hardware["gpu"];
    if (!bench_.placement().obstacle_to(bad_lock_.hardware).empty())
      assign(bad_lock_.hardware, "driver", value_in(result_.good.hardware, "driver"));
    if (const std::string obstacle = bench_.placement().obstacle_to(contents_of(bad_lock_));
        !obstacle.empty()) {
      broken_end_ =
          "the bad end's card is too small for either end, and the bad end cannot move to the other: " +
          obstacle;
      return false;
    }
    const EnvSpec spec{.label = options_.bad.label + " on the " + bad_lock_.hardware["gpu"]};
    const auto moved = point_of(bad_lock_) == point_of(result_.good)
                           ? ends_.at("good")
                           : measure_end(bad_lock_, limits_, "bad", spec);
    if (moved) bad = *moved;
    return moved.has_value();
  }

  Conclusion lack_of_capacity(const Shortage& shortage) {
    result_.finding = shortage.finding;
    Conclusion conclusion{Outcome::capacity, shortage.reason};
    for (const std::string& factor : differing_factors(point_of(result_.good), point_of(bad_lock_))) {
      if (!is_package_factor(factor) || bench_.resolver().roots().contains(factor))
        conclusion.cleared.push_back(factor);
    }
    return conclusion;
  }

  Conclusion explain_likeness(const Trial& good, const Trial& bad) {
    if ((good.ending == Ending::oom) != (bad.ending == Ending::oom)) {
      return {Outcome::inconclusive, fmt::format("the {} end ran out of memory, but before it needed clearly "
                                                 "more than the other; give it more memory",
                                                 bad.ending == Ending::oom ? "bad" : "good")};
    }
    std::vector<Finding> climbing;
    for (const auto& [side, trial] : {std::pair("bad", &bad), std::pair("good", &good)}) {
      const Judgement judgement = judge(*trial, {.step_loop = focus_.step_loop});
      if (judgement.verdict == Verdict::inconclusive)
        return {Outcome::inconclusive, fmt::format("at the {} end, {}", side, judgement.reason)};
      if (focus_.metric && !judgement.peaks.contains(*focus_.metric)) {
        return {Outcome::inconclusive, fmt::format("{} was not measured at the {} end; follow another metric",
                                                   name_of(*focus_.metric), side)};
      }
      if ((judgement.verdict == Verdict::grows || judgement.verdict == Verdict::oom) &&
          !judgement.findings.empty())
        climbing.push_back(judgement.findings[0]);
    }
    if (climbing.empty() && bad.ending != Ending::oom) {
      return {Outcome::no_difference, fmt::format("neither end grows over {}, and their peaks agree",
                                                  counted(result_.steps.value_or(0), "step"))};
    }
    if (!climbing.empty()) result_.finding = climbing[0];
    if (bad.ending == Ending::oom)
      return {Outcome::workload,
              "both ends run out of memory, so the cause is the program, or something that they share"};
    if (climbing.size() == 1 && cards_in(good.series).empty() != cards_in(bad.series).empty()) {
      return {Outcome::inconclusive, fmt::format("one end grows, but the {} end never used a GPU, so the two "
                                                 "cannot be compared; see its log for why",
                                                 cards_in(good.series).empty() ? "good" : "bad")};
    }
    if (climbing.size() == 1) {
      return {Outcome::inconclusive,
              "one end grows, but not clearly more than the other over the steps that both ran; let them run "
              "longer"};
    }
    return {Outcome::workload,
            "both ends grow alike, so the cause is the program, or something that they share"};
  }

  const BisectOptions& options_;
  Bench& bench_;
  Progress& progress_;
  Focus focus_;
  Limits limits_;
  BisectResult result_;
  Lock bad_lock_;  // the bad end, on the good end's card if its own is too small to show what it needs
  std::string broken_end_;
  std::map<std::string, Trial> ends_;
  std::optional<BriefAnswer> brief_;
  std::optional<std::string> undiagnosed_;  // how the finding read before its diagnosis
};

}  // namespace

BisectResult bisect(const BisectOptions& options, Bench& bench, Progress& progress) {
  return Bisection(options, bench, progress).run();
}

BisectResult examine_bad_end(const BisectOptions& options, Bench& bench, Progress& progress) {
  return Bisection(options, bench, progress).run_bad_end();
}

}  // namespace membisect
