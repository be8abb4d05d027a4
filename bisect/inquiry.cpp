#include "bisect/inquiry.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "bisect/evidence.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

constexpr std::string_view name_of(Result result) {
  return std::array{"good", "bad", "skipped"}.at(static_cast<std::size_t>(result));
}

void add_new(std::vector<std::string>& factors, const std::vector<std::string>& more) {
  for (const std::string& factor : more) {
    if (factor != "image" && std::ranges::count(factors, factor) == 0) factors.push_back(factor);
  }
  std::ranges::sort(factors);
}

}  // namespace

Inquiry::Inquiry(const BisectOptions& options, Limits limits, Bench& bench, BisectResult& result,
                 Progress& progress)
    : options_(options),
      focus_{options.metric, options.limits.step_loop, options.peak_gap},
      limits_(std::move(limits)),
      bench_(bench),
      result_(result),
      progress_(progress),
      good_label_(options.good.label) {}

Conclusion Inquiry::run(const Signature& signature, const Side& good, const Side& bad) {
  trials_ = {{point_of(good.lock), good.trial}, {point_of(bad.lock), bad.trial}};
  Conclusion conclusion = search_for_all(signature, space_between(good, bad, bench_));
  look_inside_images(conclusion);
  name_commit(conclusion, signature);
  mention_other_machines(conclusion);
  return conclusion;
}

/// The two sides of an image's boundary again, now with the packages in them as factors: those that the
/// program loaded, and NVIDIA's libraries.
std::optional<SearchSpace> Inquiry::space_inside(const Culprit& image) {
  const std::array points{image.good_side, image.bad_side};
  std::array<Lock, 2> locks;
  for (std::size_t side = 0; side < 2; ++side) {
    const auto resolved = bench_.resolve({points[side]});
    if (std::holds_alternative<Unavailable>(resolved) || !trials_.contains(points[side])) return std::nullopt;
    locks[side] = std::get<Lock>(resolved);
  }
  const auto space = [&] {
    return space_between({locks[0], trials_.at(points[0])}, {locks[1], trials_.at(points[1])}, bench_);
  };
  const std::set<std::string> loaded = space().loaded;
  std::set<std::string> exposed;
  for (const std::string& factor : differing_factors(contents_of(locks[0]), contents_of(locks[1]))) {
    const bool was_hidden =
        locks[0].image.unnamed.contains(factor) || locks[1].image.unnamed.contains(factor);
    if (was_hidden && (loaded.contains(factor) || is_library_factor(factor))) exposed.insert(factor);
  }
  if (exposed.empty()) return std::nullopt;
  bench_.resolver().expose(exposed);
  for (std::size_t side = 0; side < 2; ++side) {
    for (const std::string& factor : exposed) locks[side].image.unnamed.erase(factor);
    trials_[point_of(locks[side])] = Trial(trials_.at(points[side]));
  }
  progress_.note(fmt::format("the growth comes with {}; looking at what it changes: {}", image.bad,
                             join({exposed.begin(), exposed.end()})));
  return space();
}

void Inquiry::look_inside_images(Conclusion& conclusion) {
  std::vector<Culprit>& culprits = conclusion.culprits;
  const auto image = std::ranges::find(culprits, "image", &Culprit::factor);
  if (image == culprits.end()) return;
  const auto signature = find_signature(trials_.at(image->good_side), trials_.at(image->bad_side), focus_);
  const auto space = signature ? space_inside(*image) : std::nullopt;
  const auto python_of = [&](const Point& side) {
    const auto& processes = trials_.at(side).series.processes;
    const auto newest = std::ranges::max_element(processes, {}, &ProcessSeries::python_version);
    return newest == processes.end() ? "" : newest->python_version;
  };
  if (python_of(image->good_side) != python_of(image->bad_side)) add_new(image->moved_with, {"python"});
  if (!space) return;
  good_label_ = image->good;
  Conclusion inner = search(*signature, *space);
  add_new(conclusion.cleared, inner.cleared);
  const auto is_package = [](const Culprit& culprit) { return culprit.factor != "image"; };
  if (std::ranges::none_of(inner.culprits, is_package)) {
    // The image stays the culprit, with all in it that could not be told from it.
    std::vector<std::string> tied = differing_factors(space->good.point, space->bad.point);
    if (!inner.culprits.empty()) tied = inner.culprits[0].moved_with;
    std::erase_if(tied,
                  [&](const std::string& factor) { return std::ranges::count(inner.cleared, factor) > 0; });
    add_new(image->moved_with, tied);
    return;
  }
  add_new(conclusion.not_tested, inner.not_tested);
  const int last_group = culprits.back().group;
  for (Culprit& culprit : inner.culprits) {
    culprit.group = culprit.group == 1 ? image->group : last_group + culprit.group - 1;
    if (is_package(culprit))
      std::tie(culprit.good_image, culprit.bad_image) = std::tie(image->good, image->bad);
  }
  conclusion.reason += "; inside those images, " + inner.reason;
  culprits.insert(culprits.erase(image), inner.culprits.begin(), inner.culprits.end());
  std::ranges::stable_sort(culprits, {}, &Culprit::group);
}

/// Searches the branch that a guilty merge brought in. The merge stays the culprit unless that branch begins
/// good and ends bad.
bool Inquiry::look_inside_merge(Culprit& merge, const Signature& signature) {
  const Repository& repository = *bench_.repository();
  const auto branch = repository.branch_merged_by(merge.bad, merge.good);
  if (!branch) return false;
  progress_.note("the growth comes with a merge; looking at the commits of its branch");
  SearchSpace space{{merge.good_side}, {merge.bad_side}, {"rev"}};
  space.values_between = [&](const std::string& factor, const std::string& from, const std::string& to) {
    return factor == "rev" ? repository.between(from, to) : std::vector<std::string>{};
  };
  std::vector<Answer> ends;
  for (const std::string& commit : {branch->first, branch->second}) {
    Request request{merge.bad_side};
    request.target["rev"] = commit;
    answer({{request}, 2}, signature, space, ends);
  }
  space.good = ends.at(0).observation;
  space.bad = ends.at(1).observation;
  if (space.good.result != Result::good || space.bad.result != Result::bad) return false;
  const Conclusion inner = search(signature, space);
  if (inner.culprits.size() != 1 || inner.culprits[0].factor != "rev") return false;
  const int group = merge.group;
  merge = inner.culprits[0];
  merge.group = group;
  return true;
}

void Inquiry::name_commit(Conclusion& conclusion, const Signature& signature) {
  for (Culprit& culprit : conclusion.culprits) {
    if (culprit.factor != "rev") continue;
    const bool has_that_signature = describe(culprit.finding) == describe(signature.finding);
    while (has_that_signature && look_inside_merge(culprit, signature)) continue;
    // Where the good side is the later one, it is the commit that mends it.
    const Repository& repository = *bench_.repository();
    const bool is_fix = repository.is_ancestor(culprit.bad, culprit.good);
    if (culprit.skipped.empty()) {
      conclusion.reason += fmt::format("; the growth {} with '{}'", is_fix ? "goes" : "comes",
                                       repository.subject_of(is_fix ? culprit.good : culprit.bad));
    }
  }
}

/// A card or a driver can only be varied together with the machine that has it.
void Inquiry::mention_other_machines(Conclusion& conclusion) const {
  for (const Culprit& culprit : conclusion.culprits) {
    const Origin& good = trials_.at(culprit.good_side).series.origin;
    const Origin& bad = trials_.at(culprit.bad_side).series.origin;
    if (good.platform == bad.platform) continue;
    conclusion.reason +=
        fmt::format("; the two sides of {} ran on machines that differ in more: {} ({}) and {} ({})",
                    culprit.factor, good.host, good.platform, bad.host, bad.platform);
  }
}

/// With its culprits reverted, the bad end may still be worse in another way, such as a leak beside a
/// higher peak. Nothing is cleared until that is explained too.
Conclusion Inquiry::search_for_all(const Signature& signature, SearchSpace space) {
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

Conclusion Inquiry::search(const Signature& signature, SearchSpace space) {
  progress_.note("following " + describe_one(signature.finding));
  for (Observation* end : {&space.good, &space.bad})
    end->bytes = classify(signature, trials_.at(end->point)).bytes;
  std::vector<Answer> history;
  auto step = membisect::advance(space, history);
  for (; std::holds_alternative<NextTrial>(step); step = membisect::advance(space, history))
    answer(std::get<NextTrial>(step), signature, space, history);
  auto& conclusion = std::get<Conclusion>(step);
  for (auto* changes : {&conclusion.culprits, &conclusion.suspects}) {
    for (Culprit& change : *changes) change.finding = signature.finding;
  }
  return conclusion;
}

void Inquiry::answer(const NextTrial& next, const Signature& signature, const SearchSpace& space,
                     std::vector<Answer>& history) {
  struct Open {
    Question question;
    Point point;
    std::string name;
  };
  const auto answer_from_trial = [&](const Question& question, const Point& point) {
    const Classification seen = classify(signature, trials_.at(point));
    history.push_back({question, {point, seen.result, seen.bytes}});
  };
  std::vector<Question> questions = next.alongside;
  questions.insert(questions.begin(), next.question);
  std::vector<Open> open;
  std::vector<Wanted> wanted;
  for (const Question& question : questions) {
    const auto resolved = bench_.resolve(question.request);
    if (const auto* refused = std::get_if<Unavailable>(&resolved)) {
      add_evidence(
          result_,
          {label_of(question.request.target, space), "skipped", "it cannot be had:\n" + refused->why},
          nullptr, progress_);
      history.push_back({question, {question.request.target}});
      continue;
    }
    const Point point = point_of(std::get<Lock>(resolved));
    if (!question.confirming && trials_.contains(point)) {
      answer_from_trial(question, point);
      continue;
    }
    open.push_back({question, point, label_of(point, space) + (question.confirming ? ", to confirm" : "")});
    wanted.push_back({std::get<Lock>(resolved), limits_,
                      options_.fresh || question.confirming ? Reuse::never : Reuse::always,
                      fmt::format("{} (about {} left)", open.back().name,
                                  counted(next.remaining - std::ssize(wanted), "trial"))});
  }
  const auto measured = bench_.measure_all(wanted);
  for (std::size_t at = 0; at < open.size(); ++at) {
    const auto& [question, point, name] = open[at];
    if (const auto* refused = std::get_if<Unavailable>(&measured[at])) {
      add_evidence(result_, {name, "skipped", refused->why}, nullptr, progress_);
      history.push_back({question, {point}});
      continue;
    }
    const auto& ran = std::get<Measured>(measured[at]);
    Classification seen = classify(signature, ran.trial);
    if (ran.trial.ending == Ending::crash) seen.detail += ": " + last_lines(ran.trial.log_tail, 1);
    add_evidence(result_, {name, std::string(name_of(seen.result)), seen.detail}, &ran, progress_);
    trials_[point] = ran.trial;
    answer_from_trial(question, point);
  }
}

/// Names a point by how it differs from the good end.
std::string Inquiry::label_of(const Point& point, const SearchSpace& space) const {
  constexpr std::size_t most_named = 3;
  std::vector<std::string> factors = differing_factors(point, space.good.point);
  // What only environments in between have, such as setuptools, would make a poor name.
  const auto is_extra = [&](const std::string& factor) {
    return !space.good.point.contains(factor) && !space.bad.point.contains(factor);
  };
  if (std::ranges::all_of(factors, is_extra)) return good_label_;
  const auto is_leading = [&](const std::string& factor) {
    return std::ranges::count(space.leading, factor) > 0;
  };
  const auto leading =
      static_cast<std::size_t>(std::ranges::stable_partition(factors, is_leading).begin() - factors.begin());
  const std::size_t named = std::min(most_named, leading == 0 ? factors.size() : leading);
  std::vector<std::string> parts;
  for (std::size_t at = 0; at < named; ++at)
    parts.push_back(factors[at] + " " + brief_value(point, factors[at]));
  const auto others = static_cast<long long>(factors.size() - named);
  return join(parts) + (others == 0 ? "" : " and " + counted(others, "other change"));
}

}  // namespace membisect
