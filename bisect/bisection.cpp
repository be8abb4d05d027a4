#include "bisect/bisection.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "bisect/gpu_outcomes.hpp"
#include "harness/diagnosis/diagnostician.hpp"
#include "harness/runner/monitor.hpp"
#include "harness/verdict/cards.hpp"
#include "harness/verdict/forecast.hpp"
#include "harness/verdict/judge.hpp"
#include "harness/verdict/loop_runs.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

constexpr std::string_view name_of(Result result) {
  return std::array{"good", "bad", "skipped"}.at(static_cast<std::size_t>(result));
}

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
      : options_(options),
        bench_(bench),
        progress_(progress),
        focus_{options.metric, options.limits.step_loop} {}

  BisectResult run() {
    const Seconds started = monotonic_seconds();
    const std::vector<Lock> locks = bench_.resolve_ends({options_.good, options_.bad}, options_.gpus);
    result_.good = locks[0];
    result_.bad = bad_lock_ = locks[1];
    Limits first = options_.limits;
    first.until_settled = !first.steps && !first.duration;
    result_.conclusion = compare_ends(first);
    if (options_.diagnose && result_.finding) diagnose(*result_.finding);
    if (const std::string changed = bench_.changed_input(); !changed.empty()) {
      result_.conclusion = {Outcome::inconclusive,
                            changed +
                                " changed while the trials ran, so they did not all run the same "
                                "program; run the same command again"};
    }
    if (result_.bad.is_virtual)
      limit_to_what_virtual_gpus_show(result_.conclusion, point_of(result_.good), point_of(result_.bad));
    result_.seconds = monotonic_seconds() - started;
    return result_;
  }

 private:
  void diagnose(Finding& finding) {
    Conclusion& conclusion = result_.conclusion;
    if (conclusion.outcome == Outcome::inconclusive || conclusion.outcome == Outcome::reversed ||
        conclusion.outcome == Outcome::capacity)
      return;
    const Patient good{result_.good, ends_.at("good"), "the good end"};
    const std::string before = describe(finding);
    Diagnostician diagnostician(bench_, options_.limits, options_.fresh ? Reuse::never : Reuse::if_it_ran);
    diagnostician.diagnose(finding, {bad_lock_, ends_.at("bad"), "the bad end"},
                           conclusion.outcome == Outcome::workload ? nullptr : &good);
    result_.diagnostic_runs = diagnostician.runs();
    for (auto* changes : {&conclusion.culprits, &conclusion.suspects}) {
      for (Culprit& change : *changes) {
        if (describe(change.finding) == before) change.finding = finding;
      }
    }
  }

  /// Nothing when the end did not run as asked; the result then holds its log.
  std::optional<Trial> measure_end(const Lock& lock, const Limits& limits, const std::string& side,
                                   const EnvSpec& spec) {
    const std::string label = fmt::format("the {} end, {}", side, spec.label);
    Measured measured =
        bench_.measure_end(lock, limits, options_.fresh ? Reuse::never : Reuse::if_it_ran, label);
    const Judgement judgement = judge(measured.trial, {.step_loop = focus_.step_loop});
    const auto guess = steering_guess_in(measured.trial.series);
    const bool ran = is_measurement(measured.trial.ending) && !guess;
    if (result_.measured_on == "cpu") result_.measured_on = measured.trial.series.measured_on();
    record({spec.label, ran ? side + " end" : "skipped", judgement.reason}, &measured);
    if (ran) return ends_[side] = std::move(measured.trial);
    result_.log_tail = measured.trial.log_tail;
    result_.log = measured.trial.log;
    broken_end_ = fmt::format("the {} end ({}) did not run: {}", side, spec.label, measured.trial.problem);
    if (guess) broken_end_ = fmt::format("at the {} end ({}), {}", side, spec.label, *guess);
    return std::nullopt;
  }

  Conclusion compare_ends(const Limits& first) {
    auto bad = measure_end(result_.bad, first, "bad", options_.bad);
    if (!bad) return {Outcome::inconclusive, broken_end_};
    limits_ = learnt_from(*bad, first);
    result_.steps = judge(*bad, {.step_loop = focus_.step_loop}).steps;
    const auto good = measure_end(result_.good, limits_, "good", options_.good);
    if (!good) return {Outcome::inconclusive, broken_end_};

    if (const auto shortage = shortage_on_bad_card(*good, *bad); shortage && !result_.bad.hardware.empty()) {
      if (!move_bad_end_to_good_card(*bad)) return {Outcome::inconclusive, broken_end_};
      if (!find_signature(*good, *bad, focus_)) return lack_of_capacity(*shortage);
    }
    if (const auto signature = find_signature(*good, *bad, focus_)) {
      result_.finding = signature->finding;
      if (bad->ending != Ending::oom && signature->finding.is_climbing())
        result_.finding->forecast = forecast_for(signature->finding, {signature->finding}, bad->series);
      trials_ = {{point_of(result_.good), *good}, {point_of(bad_lock_), *bad}};
      return search_for_all(*signature, space_between(*good, *bad));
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
    if (climbing.size() == 1) {
      return {Outcome::inconclusive,
              "one end grows, but not clearly more than the other over the steps that both ran; let them run "
              "longer"};
    }
    return {Outcome::workload,
            "both ends grow alike, so the cause is the program, or something that they share"};
  }

  SearchSpace space_between(const Trial& good, const Trial& bad) {
    SearchSpace space{{point_of(result_.good), Result::good}, {point_of(bad_lock_), Result::bad}};
    space.values_between = [this](const auto&... arguments) {
      return bench_.resolver().values_between(arguments...);
    };

    std::set<std::string> direct;
    std::set<std::string> needed;
    for (const auto& [lock, trial] : {std::pair(&result_.good, &good), std::pair(&result_.bad, &bad)}) {
      const Installed installed = bench_.inspect(*lock, "an end").value_or(Installed{});
      needed.merge(dependencies_in(installed));
      for (const auto& [factor, distribution] : installed.distributions) {
        if (!distribution.modules.empty() && distribution.url.empty()) space.unused.insert(factor);
        for (const std::string& module : distribution.modules) {
          if (trial->series.direct_imports.contains(module)) direct.insert(factor);
          if (trial->series.modules.contains(module)) space.loaded.insert(factor);
        }
      }
    }
    std::erase_if(space.unused, [&](const std::string& factor) {
      return needed.contains(factor) || space.loaded.contains(factor);
    });

    for (const std::string& factor : differing_factors(space.good.point, space.bad.point)) {
      const bool follows_torch = is_library_factor(factor) &&
                                 value_in(space.good.point, "torch") != value_in(space.bad.point, "torch");
      const bool leads = (!is_package_factor(factor) && !follows_torch) ||
                         bench_.resolver().roots().contains(factor) || direct.contains(factor) ||
                         factor == "torch";
      if (leads) space.leading.push_back(factor);
    }
    space.carrier = "torch";
    for (const std::string_view library : library_factors) {
      if (!result_.bad.hardware.empty()) space.carried.emplace_back(library);
    }
    // Cheap questions first: variables need no build, and Python needs all of one.
    std::ranges::stable_sort(space.leading, {}, [&](const std::string& factor) {
      return std::tuple(factor == "python", is_package_factor(factor), space.unused.contains(factor),
                        !direct.contains(factor));
    });
    return space;
  }

  /// With its culprits reverted, the bad end may still be worse in another way, such as a leak beside a
  /// higher peak. Nothing is cleared until that is explained too.
  Conclusion search_for_all(const Signature& signature, SearchSpace space) {
    Conclusion all = search(signature, space);
    while (all.without_culprits && trials_.contains(*all.without_culprits) &&
           *all.without_culprits != space.bad.point) {
      space.bad.point = *all.without_culprits;
      const auto other = find_signature(trials_.at(space.good.point), trials_.at(space.bad.point), focus_);
      if (!other || other->finding.bytes < std::max(mib, signature.finding.bytes / 20)) break;
      Conclusion more = search(*other, space);
      if (more.outcome != Outcome::found) {
        all.reason += fmt::format(", but without that {} remains unexplained", describe_one(other->finding));
        std::ranges::move(std::exchange(all.cleared, {}), std::back_inserter(all.not_tested));
        break;
      }
      const int earlier_groups = all.culprits.back().group;
      for (Culprit& culprit : more.culprits) {
        culprit.group += earlier_groups;
        all.culprits.push_back(culprit);
      }
      all.reason += fmt::format("; for {}, {}", describe_one(other->finding), more.reason);
      all.cleared = more.cleared;
      all.not_tested = more.not_tested;
      all.without_culprits = more.without_culprits;
    }
    return all;
  }

  Conclusion search(const Signature& signature, SearchSpace space) {
    progress_.note("following " + describe_one(signature.finding));
    for (Observation* end : {&space.good, &space.bad})
      end->bytes = classify(signature, trials_.at(end->point)).bytes;
    std::vector<Answer> history;
    auto step = membisect::advance(space, history);
    for (; std::holds_alternative<NextTrial>(step); step = membisect::advance(space, history)) {
      const auto& next = std::get<NextTrial>(step);
      history.push_back({next.question, answer(next, signature, space)});
    }
    auto& conclusion = std::get<Conclusion>(step);
    for (auto* changes : {&conclusion.culprits, &conclusion.suspects}) {
      for (Culprit& change : *changes) change.finding = signature.finding;
    }
    return conclusion;
  }

  Observation answer(const NextTrial& next, const Signature& signature, const SearchSpace& space) {
    const Question& question = next.question;
    const auto resolved = bench_.resolve(question.request);
    if (const auto* refused = std::get_if<Unavailable>(&resolved)) {
      record({label_of(question.request.target, space), "skipped", "it does not resolve:\n" + refused->why},
             nullptr);
      return {question.request.target};
    }
    const Point point = point_of(std::get<Lock>(resolved));
    if (question.confirming || !trials_.contains(point)) {
      const std::string name = label_of(point, space) + (question.confirming ? ", to confirm" : "");
      const auto measured =
          bench_.measure(std::get<Lock>(resolved), limits_,
                         options_.fresh || question.confirming ? Reuse::never : Reuse::always,
                         fmt::format("{} (about {} left)", name, counted(next.remaining, "trial")));
      if (const auto* refused = std::get_if<Unavailable>(&measured)) {
        record({name, "skipped", refused->why}, nullptr);
        return {point};
      }
      const auto& ran = std::get<Measured>(measured);
      Classification seen = classify(signature, ran.trial);
      if (ran.trial.ending == Ending::crash) seen.detail += ": " + last_lines(ran.trial.log_tail, 1);
      record({name, std::string(name_of(seen.result)), seen.detail}, &ran);
      trials_[point] = ran.trial;
    }
    const Classification seen = classify(signature, trials_.at(point));
    return {point, seen.result, seen.bytes};
  }

  /// Names a point by how it differs from the good end.
  [[nodiscard]] std::string label_of(const Point& point, const SearchSpace& space) const {
    constexpr std::size_t most_named = 3;
    std::vector<std::string> factors = differing_factors(point, space.good.point);
    // What only environments in between have, such as setuptools, would make a poor name.
    const auto is_extra = [&](const std::string& factor) {
      return !space.good.point.contains(factor) && !space.bad.point.contains(factor);
    };
    if (std::ranges::all_of(factors, is_extra)) return options_.good.label;
    const auto is_leading = [&](const std::string& factor) {
      return std::ranges::count(space.leading, factor) > 0;
    };
    const auto leading = static_cast<std::size_t>(std::ranges::stable_partition(factors, is_leading).begin() -
                                                  factors.begin());
    const std::size_t named = std::min(most_named, leading == 0 ? factors.size() : leading);
    std::vector<std::string> parts;
    for (std::size_t at = 0; at < named; ++at)
      parts.push_back(factors[at] + " " + shown_value(value_in(point, factors[at])));
    const auto others = static_cast<long long>(factors.size() - named);
    return join(parts) + (others == 0 ? "" : " and " + counted(others, "other change"));
  }

  void record(TrialSummary summary, const Measured* measured) {
    if (measured != nullptr) {
      summary.trial = measured->trial.id;
      summary.cached = measured->cached;
      ++(measured->cached ? result_.trials_cached : result_.trials);
    }
    constexpr std::size_t longest_detail = 240;
    std::string detail = summary.detail.size() > longest_detail
                             ? summary.detail.substr(0, longest_detail) + "..."
                             : summary.detail;
    std::ranges::replace(detail, '\n', ' ');
    progress_.note(fmt::format("{}: {}, {}{}", summary.result, summary.environment, detail,
                               summary.cached ? " (stored)" : ""));
    result_.evidence.push_back(std::move(summary));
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
  std::map<Point, Trial> trials_;  // the latest at each point
};

}  // namespace

BisectResult bisect(const BisectOptions& options, Bench& bench, Progress& progress) {
  return Bisection(options, bench, progress).run();
}

}  // namespace membisect
