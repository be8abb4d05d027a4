#include "bisect/trials.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "bisect/evidence.hpp"
#include "harness/system/interrupt.hpp"
#include "harness/verdict/judge.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

std::string short_value(const Point& point, const std::string& factor) {
  const std::string value = brief_value(point, factor);
  return contains(value, " @ git+") ? value.substr(value.rfind('@') + 1, 12) : value;
}

/// What the search will ask after this trial, whichever way it goes.
std::vector<Request> requests_after(const Question& question, const SearchSpace& space,
                                    std::vector<Answer> history) {
  std::vector<Request> requests;
  history.emplace_back();
  for (const Observation* end : {&space.good, &space.bad}) {
    history.back() = {question, {question.request.target, end->result, end->bytes}};
    const auto step = membisect::advance(space, history);
    if (const auto* next = std::get_if<NextTrial>(&step)) requests.push_back(next->question.request);
  }
  return requests;
}

}  // namespace

Trials::Trials(const BisectOptions& options, Limits limits, Bench& bench, BisectResult& result,
               Progress& progress)
    : good_label(options.good.label),
      options_(options),
      limits_(std::move(limits)),
      bench_(bench),
      result_(result),
      progress_(progress) {}

/// One of the two builds is wasted, so both must fit into the time of the trial.
bool Trials::is_worth_building_ahead() const {
  return last_build_ > 0 && last_run_ > 2 * last_build_ && !resolve_instead;
}

Conclusion Trials::search(const Signature& signature, SearchSpace space) {
  progress_.note("following " + describe_one(signature.finding));
  for (Observation* end : {&space.good, &space.bad})
    end->bytes = classify(signature, latest.at(end->point)).bytes;
  std::vector<Answer> history;
  auto step = membisect::advance(space, history);
  for (; std::holds_alternative<NextTrial>(step); step = membisect::advance(space, history)) {
    const NextTrial& next = std::get<NextTrial>(step);
    if (!history.empty()) result_.evidence.back().leaves = next.open;
    if (options_.search.explains) progress_.note(fmt::format("  open: {}\n  next: {}", next.open, next.why));
    std::vector<Question> questions = next.alongside;
    questions.insert(questions.begin(), next.question);
    const auto ahead =
        is_worth_building_ahead() ? requests_after(next.question, space, history) : std::vector<Request>{};
    for (const Run& ran : run(questions, space, next.remaining, ahead))
      history.push_back(
          {ran.question,
           observe(ran, signature, ran.question == next.question ? next.why : "confirms the bad side")});
  }
  auto& conclusion = std::get<Conclusion>(step);
  for (auto* changes : {&conclusion.culprits, &conclusion.suspects}) {
    for (Culprit& change : *changes) change.finding = signature.finding;
  }
  return conclusion;
}

std::vector<Trials::Run> Trials::run(const std::vector<Question>& questions, const SearchSpace& space,
                                     int remaining, const std::vector<Request>& next) {
  std::vector<Run> runs;
  std::vector<Wanted> wanted;
  std::vector<std::size_t> places;
  for (const Question& question : questions) {
    Run& ran = runs.emplace_back(Run{question, label_of(question.request.target, space)});
    const auto resolved =
        resolve_instead ? resolve_instead(question.request) : bench_.resolve(question.request);
    if (const auto* refused = std::get_if<Unavailable>(&resolved)) {
      ran.measured = Unavailable{"it cannot be had:\n" + refused->why};
      continue;
    }
    ran.lock = std::get<Lock>(resolved);
    const Point point = point_of(*ran.lock);
    ran.name = label_of(point, space) + (question.confirming ? ", to confirm" : "");
    ran.is_new = question.confirming || !latest.contains(point);
    if (!ran.is_new) {
      ran.measured = Measured{latest.at(point), true};
      continue;
    }
    places.push_back(runs.size() - 1);
    wanted.push_back({*ran.lock, limits_,
                      options_.fresh || question.confirming ? Reuse::never : Reuse::always,
                      fmt::format("{} (about {} left)", ran.name,
                                  counted(std::max<long long>(1, remaining - std::ssize(wanted)), "trial"))});
  }
  std::vector<Wanted> ahead;
  for (const Request& request : next) {
    const auto resolved = bench_.resolve(request);
    if (const auto* lock = std::get_if<Lock>(&resolved))
      ahead.push_back({.lock = *lock, .label = label_of(point_of(*lock), space) + ", in case it is next"});
  }
  const bool times_a_build = ahead.empty() && wanted.size() == 1 && !bench_.is_built(wanted[0].lock);
  const Seconds started = monotonic_seconds();
  auto measured = bench_.measure_all(wanted, ahead);
  for (std::size_t at = 0; at < places.size(); ++at) {
    const Run& ran = runs[places[at]];
    const auto* done = std::get_if<Measured>(&(runs[places[at]].measured = std::move(measured[at])));
    if (done == nullptr) continue;
    latest[point_of(*ran.lock)] = done->trial;
    if (done->cached) continue;
    last_run_ = done->trial.seconds;
    if (times_a_build) last_build_ = monotonic_seconds() - started - last_run_;
  }
  return runs;
}

Observation Trials::observe(const Run& ran, const Signature& signature, const std::string& why) {
  const Point point = ran.lock ? point_of(*ran.lock) : ran.question.request.target;
  const auto* measured = std::get_if<Measured>(&ran.measured);
  Classification seen = measured != nullptr
                            ? classify(signature, measured->trial)
                            : Classification{.detail = std::get<Unavailable>(ran.measured).why};
  if (measured != nullptr && measured->trial.ending == Ending::crash)
    seen.detail += ": " + last_lines(measured->trial.log_tail, 1);
  if (ran.is_new)
    add_evidence(result_,
                 {.environment = ran.name,
                  .result = std::string(name_of(seen.result)),
                  .detail = seen.detail,
                  .why = why},
                 measured, progress_);
  return {point, seen.result, seen.bytes};
}

Result Trials::observe_as_no_worse(const Run& ran) {
  const auto* measured = std::get_if<Measured>(&ran.measured);
  const Judgement judgement = measured != nullptr
                                  ? judge(measured->trial, {.step_loop = limits_.step_loop})
                                  : Judgement{.reason = std::get<Unavailable>(ran.measured).why};
  const Result result = judgement.verdict == Verdict::flat || judgement.verdict == Verdict::grows
                            ? Result::good
                            : Result::skipped;
  if (ran.is_new)
    add_evidence(result_, {ran.name, std::string(name_of(result)), judgement.reason}, measured, progress_);
  return result;
}

Observation Trials::try_out(const Request& request, const Signature& signature, const SearchSpace& space,
                            const std::string& why) {
  if (options_.search.explains) progress_.note("  next: " + why);
  return observe(run({{request}}, space, 1).at(0), signature, why);
}

/// Names a point by how it differs from the good end.
std::string Trials::label_of(const Point& point, const SearchSpace& space) const {
  constexpr std::size_t most_named = 3;
  std::vector<std::string> factors = differing_factors(point, space.good.point);
  // What only environments in between have, such as setuptools, would make a poor name.
  const auto is_extra = [&](const std::string& factor) {
    return !space.good.point.contains(factor) && !space.bad.point.contains(factor);
  };
  if (std::ranges::all_of(factors, is_extra)) return good_label;
  const auto is_leading = [&](const std::string& factor) {
    return std::ranges::count(space.leading, factor) > 0;
  };
  const auto leading =
      static_cast<std::size_t>(std::ranges::stable_partition(factors, is_leading).begin() - factors.begin());
  const std::size_t named = std::min(most_named, leading == 0 ? factors.size() : leading);
  std::vector<std::string> parts;
  parts.reserve(named);
  for (std::size_t at = 0; at < named; ++at)
    parts.push_back(factors[at] + " " + short_value(point, factors[at]));
  const auto others = static_cast<long long>(factors.size() - named);
  return join(parts) + (others == 0 ? "" : " and " + counted(others, "other change"));
}

}  // namespace membisect
