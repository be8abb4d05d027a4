#include "bisect/driver/search_driver.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "bisect/driver/evidence.hpp"
#include "bisect/driver/extensions.hpp"
#include "bisect/search/locus.hpp"
#include "bisect/search/look_ahead.hpp"
#include "harness/analysis/verdict/judge.hpp"
#include "harness/analysis/verdict/steering.hpp"
#include "harness/util/interrupt.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

// A fault that shows in half of the runs hides from so many once in a thousand times.
constexpr int flaky_runs = 10;

constexpr const char* may_be_next = "there was room, and it may be asked next";

/// How often a short loop is read from outside is a matter of chance.
bool lacks_readings(const Signature& signature, const Trial& trial) {
  return signature.leak && is_usable(trial) && is_read_too_seldom(*signature.leak, trial.series);
}

}  // namespace

bool is_usable(const Trial& trial) {
  return is_measurement(trial.ending) && !steering_guess_in(trial.series);
}

SearchDriver::SearchDriver(const SearchContext& context, TrialSpec trial_spec, std::optional<Point> stand_in)
    : good_label(context.options.good.label),
      context_(context),
      options_(context.options),
      trial_spec_(std::move(trial_spec)),
      stand_in_(std::move(stand_in)),
      source_(context.source),
      runner_(context.runner),
      progress_(context.progress) {
  trial_spec_.trusts_guesses = true;
}

ResolvedEnv SearchDriver::as_run(ResolvedEnv environment) const {
  if (!stand_in_) return environment;
  environment.is_virtual = true;
  if (environment.hardware.empty()) environment.hardware = *stand_in_;
  return environment;
}

void SearchDriver::note_trial(TrialSummary summary, const TrialResult* measured) {
  if (stand_in_) summary.environment += ", on a virtual GPU";
  add_evidence(context_.result, std::move(summary), measured, progress_);
}

std::optional<std::array<Tried, 2>> SearchDriver::measure_again(const Tried& good, const Tried& bad) {
  std::array sides{good, bad};
  const auto measured =
      runner_.run_all({{as_run(good.environment), trial_spec_, options_.reuse(), good.label},
                       {as_run(bad.environment), trial_spec_, options_.reuse(), bad.label}});
  bool have_run = true;
  for (std::size_t at = 0; at < sides.size(); ++at) {
    Tried& side = sides.at(at);
    const auto* ran = result_in(measured[at]);
    const bool has_run = ran != nullptr && is_usable(ran->trial);
    if (has_run) side.runs = {side.latest = ran->trial};
    note_trial({side.label, has_run ? side.role : "skipped",
                ran != nullptr ? figures_in(ran->trial, trial_spec_.step_loop) : measured[at].error().why},
               ran);
    have_run = have_run && has_run;
  }
  return have_run ? std::optional(std::move(sides)) : std::nullopt;
}

Comparison SearchDriver::compare(Tried& good, Tried& bad, Comparison (*weigh)(const Sides&, const Focus&)) {
  while (true) {
    const Sides sides{good.runs, bad.runs, good.can_repeat && bad.can_repeat};
    Comparison comparison = weigh(sides, focus());
    if (const auto* difference = std::get_if<Difference>(&comparison)) bad.latest = bad.runs[difference->run];
    const auto* again = std::get_if<RunAgain>(&comparison);
    if (again == nullptr) return comparison;
    std::vector<Tried*> behind;
    std::vector<TrialRequest> wanted;
    for (Tried* side : {&bad, &good}) {
      if (std::ssize(side->runs) > sides.runs()) continue;
      behind.push_back(side);
      wanted.push_back(
          {as_run(side->environment), trial_spec_, options_.reuse(), side->label + ", again", sides.runs()});
    }
    const auto measured = runner_.run_all(wanted);
    for (std::size_t at = 0; at < behind.size(); ++at) {
      Tried& side = *behind[at];
      const auto* ran = result_in(measured[at]);
      side.can_repeat = ran != nullptr && is_usable(ran->trial);
      if (side.can_repeat) side.runs.push_back(ran->trial);
      note_trial({.environment = wanted[at].label,
                  .result = side.can_repeat ? side.role : "skipped",
                  .detail = ran != nullptr ? figures_in(ran->trial, options_.trial_spec.step_loop)
                                           : measured[at].error().why,
                  .why = again->why},
                 ran);
    }
  }
}

Conclusion SearchDriver::search(const Signature& signature, SearchSpace space) {
  progress_.note("following " + describe_one(signature.finding));
  for (Observation* end : {&space.good, &space.bad})
    end->bytes = classify_side(signature, tried.at(end->point)).bytes;
  std::vector<Answer> history;
  auto step = membisect::advance(space, history);
  for (; std::holds_alternative<NextTrial>(step); step = membisect::advance(space, history)) {
    const NextTrial& next = std::get<NextTrial>(step);
    if (!history.empty()) context_.result.evidence.back().leaves = next.open;
    if (options_.search.explains) progress_.note(fmt::format("  open: {}\n  next: {}", next.open, next.why));
    // A locus costs a second run for each trial, and those run one by one.
    const bool trusted_one_run = !signature.is_flaky && !has_seen_flakiness_;
    const bool is_plain = trusted_one_run && !signature.locus;
    if (const auto same = is_plain ? answer_from_same_files(next.question, space, history) : std::nullopt) {
      history.push_back({next.question, *same});
      continue;
    }
    std::vector<Question> questions = next.alongside;
    questions.insert(questions.begin(), next.question);
    const std::size_t asked = questions.size();
    if (is_plain) add_later_questions(next, space, history, questions);
    std::vector<Request> ahead;
    if (questions.size() == asked && is_worth_building_ahead(space)) {
      for (const Question& later : questions_after(next.question, space, history, 2))
        ahead.push_back(later.request);
    }
    const std::vector<Run> runs = run(questions, space, next.remaining, ahead);
    if (belies_same_files(runs, signature)) {
      for (const Run& ran : runs) {
        if (ran.is_new && ran.measured && tried.contains(point_of(*ran.environment)))
          observe_once(ran, signature, next.why);
      }
      progress_.note("two releases differ in more than the files that the program used; searching again");
      history.clear();
      continue;
    }
    // They join the history only if the search asks for them.
    for (const Run& ran : std::span(runs).subspan(asked)) {
      if (ran.measured) observe_once(ran, signature, may_be_next);
    }
    for (const Run& ran : std::span(runs).first(asked))
      history.push_back(
          {ran.question, observe(with_extensions_moved(ran, space, signature), signature, space,
                                 ran.question == next.question ? next.why : "confirms the bad side")});
    if (trusted_one_run && has_seen_flakiness_) {
      progress_.note("it shows in only some runs, so the good answers so far are in doubt; searching again");
      history.clear();
    }
  }
  auto& conclusion = std::get<Conclusion>(step);
  if (signature.is_flaky || has_seen_flakiness_)
    conclusion.reason += fmt::format("; it shows in only some runs, so a good answer took {}", flaky_runs);
  const bool is_hindered = conclusion.outcome != Outcome::found || !conclusion.culprits[0].skipped.empty();
  if (is_hindered && !unloadable_.empty()) conclusion.reason += "; in some trials, " + unloadable_[0];
  for (auto* changes : {&conclusion.culprits, &conclusion.suspects}) {
    for (Culprit& change : *changes) change.finding = signature.finding;
  }
  return conclusion;
}

/// An extension that loads only with one torch then follows it, as a dependency does.
SearchDriver::Run SearchDriver::with_extensions_moved(Run ran, SearchSpace& space,
                                                      const Signature& signature) {
  const auto failed_in = [&](const Run& one) {
    return one.measured ? extension_that_failed(one.measured->trial, space) : "";
  };
  std::set<std::string> moved;
  for (std::string extension; !(extension = failed_in(ran)).empty() && moved.insert(extension).second;) {
    const std::string why =
        fmt::format("{} {} is compiled for another {}, and does not load", extension,
                    shown_value(value_in(point_of(*ran.environment), extension)), space.carrier);
    ran.measured->trial.problem = why;
    if (std::ranges::count(unloadable_, why) == 0) unloadable_.push_back(why);
    const Question question = ran.question;
    for (const Request& request : with_other_builds(extension, question.request, space)) {
      observe_once(ran, signature, "it may not load with this " + space.carrier);
      ran = run({{request, question.confirming, question.round}}, space, 1).at(0);
      if (!ran.measured || failed_in(ran) == extension) continue;
      std::erase(space.leading, extension);
      break;
    }
  }
  return ran;
}

std::vector<SearchDriver::Run> SearchDriver::run(const std::vector<Question>& questions,
                                                 const SearchSpace& space, int remaining,
                                                 const std::vector<Request>& next) {
  std::vector<Run> runs;
  std::vector<TrialRequest> wanted;
  std::vector<std::size_t> places;
  // Two requests can resolve to one environment. Each entry is a run, and the earlier one that answers it.
  std::map<std::size_t, std::size_t> twins;
  for (const Question& question : questions) {
    Run& ran = runs.emplace_back(Run{question, label_of(question.request.target, space, good_label)});
    const auto resolved = resolve(question.request, space);
    if (!resolved) {
      ran.measured = failed("it cannot be had:\n" + resolved.error().why);
      continue;
    }
    ran.environment = *resolved;
    const Point point = point_of(*ran.environment);
    ran.name = label_of(point, space, good_label) + (question.confirming ? ", to confirm" : "");
    ran.is_new = question.confirming || !tried.contains(point);
    if (!ran.is_new) {
      ran.measured = TrialResult{tried.at(point).latest, true};
      continue;
    }
    const auto twin =
        std::ranges::find(places, point, [&](std::size_t at) { return point_of(*runs[at].environment); });
    if (!question.confirming && twin != places.end()) {
      ran.is_new = false;
      twins[runs.size() - 1] = *twin;
      continue;
    }
    places.push_back(runs.size() - 1);
    wanted.push_back({as_run(*ran.environment), trial_spec_,
                      options_.fresh || question.confirming ? Reuse::never : Reuse::always,
                      fmt::format("{} (about {} left)", ran.name,
                                  counted(std::max<long long>(1, remaining - std::ssize(wanted)), "trial"))});
  }
  for (const Request& request : next) {
    if (const auto environment = source_.resolve(request))
      wanted.push_back({.environment = as_run(*environment),
                        .label = label_of(point_of(*environment), space, good_label) + ", in case it is next",
                        .is_prefetch = true});
  }
  const bool times_a_build =
      wanted.size() == 1 && places.size() == 1 && !source_.is_built(wanted[0].environment);
  const Seconds started = monotonic_seconds();
  auto measured = runner_.run_all(wanted);
  for (std::size_t at = 0; at < places.size(); ++at) {
    const Run& ran = runs[places[at]];
    const auto* done = result_in(runs[places[at]].measured = std::move(measured[at]));
    if (done == nullptr) continue;
    const Point point = point_of(*ran.environment);
    Tried& side =
        tried.try_emplace(point, Tried{*ran.environment, label_of(point, space, good_label)}).first->second;
    side.latest = done->trial;
    if (is_usable(done->trial)) side.runs.push_back(done->trial);
    if (done->cached) continue;
    last_run_ = done->trial.seconds;
    if (times_a_build) last_build_ = monotonic_seconds() - started - last_run_;
  }
  for (const auto& [later, first] : twins) runs[later].measured = runs[first].measured;
  return runs;
}

std::optional<Diagnosis> SearchDriver::survey(const Finding& like, const Tried& side) {
  return options_.diagnose ? context_.tracer.survey(like, side.measured()) : std::nullopt;
}

std::optional<Signature> SearchDriver::signature_between(const Finding& known, const Point& good,
                                                         const Point& bad) const {
  const Trial& lower = tried.at(good).latest;
  const Trial& upper = tried.at(bad).latest;
  if (!is_usable(lower) || !is_usable(upper)) return std::nullopt;
  return signature_like(known, lower, upper, options_.trial_spec.step_loop);
}

Classification SearchDriver::classify_side(const Signature& signature, const Tried& side) {
  Classification whole = classify(signature, side.latest);
  if (!signature.locus || !whole.is_measured) return whole;
  const auto diagnosis = survey(signature.finding, side);
  if (!diagnosis) return {.detail = "a second run did not show at which lines its memory is"};
  return classify_at(*signature.locus, bytes_at(*signature.locus, *diagnosis));
}

Observation SearchDriver::observe(const Run& ran, const Signature& signature, const SearchSpace& space,
                                  const std::string& why) {
  const auto known = ran.environment ? tried.find(point_of(*ran.environment)) : tried.end();
  const bool was_good = known != tried.end() && known->second.was_good;
  Observation seen = observe_once(ran, signature, why);
  if (ran.measured && lacks_readings(signature, ran.measured->trial))
    seen = observe_once(run({{ran.question.request, true}}, space, 1).at(0), signature,
                        "it had too few readings");
  if (was_good && ran.is_new && seen.result == Result::bad) has_seen_flakiness_ = true;
  if (seen.result != Result::good) return seen;
  const Tried& side = tried.at(seen.point);
  int runs = ran.question.confirming ? affordable_runs(side.latest.seconds, 10, 6) : 1;
  int room = runs;  // all are likely to be needed
  if (signature.is_flaky || has_seen_flakiness_) {
    runs = ran.is_new ? flaky_runs : flaky_runs + 1 - static_cast<int>(side.runs.size());
    room = static_cast<int>(runner_.room_for({as_run(side.environment), trial_spec_}).trials);
  }
  for (int left = runs - 1; left > 0; left -= room) {
    std::vector<Run> repeats =
        run(std::vector<Question>(std::min(left, room), {ran.question.request, true}), space, left + 1);
    // The one that differs goes last, as it is the one that the side is then known by.
    std::ranges::stable_partition(repeats, [&](const Run& one) {
      return one.measured && classify(signature, one.measured->trial).result == Result::good;
    });
    Observation again = seen;
    for (const Run& one : repeats) {
      if (Observation now = observe_once(one, signature, "a fault may not show in every run");
          now.result != Result::good)
        again = std::move(now);
    }
    if (again.result == Result::good) continue;
    has_seen_flakiness_ = has_seen_flakiness_ || again.result == Result::bad;
    return again;
  }
  return seen;
}

Observation SearchDriver::observe_once(const Run& ran, const Signature& signature, const std::string& why) {
  const Point point = ran.environment ? point_of(*ran.environment) : ran.question.request.target;
  const auto* measured = result_in(ran.measured);
  Classification seen;
  if (measured != nullptr) {
    Tried& side = tried.at(point);
    side.latest = measured->trial;
    if (signature.locus && ran.question.confirming) context_.tracer.forget(side.environment);
    seen = classify_side(signature, side);
    side.was_good = seen.result == Result::good;
  } else {
    seen.detail = ran.measured.error().why;
  }
  if (measured != nullptr && measured->trial.ending == Ending::crash)
    seen.detail += ": " + last_lines(measured->trial.log_tail, 1);
  if (ran.is_new || signature.locus)
    note_trial({.environment = ran.name,
                .result = std::string(name_of(seen.result)),
                .detail = seen.detail,
                .why = why},
               ran.is_new ? measured : nullptr);
  return {point, seen.result, seen.bytes};
}

Result SearchDriver::observe_as_no_worse(const Run& ran) {
  const auto* measured = result_in(ran.measured);
  const Judgement judgement = measured != nullptr
                                  ? judge(measured->trial, {.step_loop = trial_spec_.step_loop})
                                  : Judgement{.reason = ran.measured.error().why};
  const Result result = judgement.verdict == Verdict::flat || judgement.verdict == Verdict::grows
                            ? Result::good
                            : Result::skipped;
  if (ran.is_new) {
    note_trial({ran.name, std::string(name_of(result)),
                measured != nullptr ? figures_in(measured->trial, trial_spec_.step_loop) : judgement.reason},
               measured);
  }
  return result;
}

Observation SearchDriver::try_out(const Request& request, const Signature& signature,
                                  const SearchSpace& space, const std::string& why,
                                  const std::vector<Request>& later) {
  if (options_.search.explains) progress_.note("  next: " + why);
  std::vector<Question> questions{{request}};
  const std::size_t most = 1 + (later.empty() || !needs_a_trial(request, space) ? 0 : spare_room(space, 1));
  for (const Request& one : later) {
    if (questions.size() < most && is_cheap_to_build(one, space)) questions.push_back({one});
  }
  const std::vector<Run> runs = run(questions, space, 1);
  for (const Run& ran : std::span(runs).subspan(1)) {
    if (ran.measured) observe_once(ran, signature, may_be_next);
  }
  return observe(runs[0], signature, space, why);
}

}  // namespace membisect
