// The search always holds one good and one bad observation, and only ever replaces either by another that a
// trial has shown to be so. It first shrinks the set of factors in which the two differ (Zeller's delta
// debugging), then the distance between their releases. So whatever happens on the way, the pair at the end
// is real evidence: a culprit is named only when that pair differs in it alone, with what it forces to move,
// and shows the same again in fresh trials. Reverting the culprit in the bad end then clears the rest, or
// starts the search for another.
//
// It is written as if it could run trials. `ask` answers from the history or unwinds with the open question,
// so each call of `advance` replays the search from the start, and so does resuming.

#include "bisect/search/search.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "model/text.hpp"

namespace membisect {
namespace {

using Factors = std::vector<std::string>;

enum class Stage : std::uint8_t { before_releases, at_boundary };

struct Pair {
  Observation good;
  Observation bad;

  [[nodiscard]] Factors differing() const { return differing_factors(good.point, bad.point); }
};

bool has(const Factors& factors, const std::string& factor) {
  return std::ranges::count(factors, factor) > 0;
}

Point with_values_of(Point base, const Point& source, const Factors& factors) {
  for (const std::string& factor : factors) assign(base, factor, value_in(source, factor));
  return base;
}

int halvings(std::size_t choices) { return static_cast<int>(std::bit_width(choices)); }

/// The middle of the longest untried stretch, which is the quickest way out of a run of broken releases.
std::optional<std::size_t> next_to_try(const std::vector<bool>& skipped, std::size_t first, std::size_t end) {
  std::optional<std::size_t> best;
  std::size_t longest = 0;
  for (std::size_t start = first, at = first; at <= end; ++at) {
    if (at < end && !skipped[at]) continue;
    if (at - start > longest) longest = at - start, best = start + longest / 2;
    start = at + 1;
  }
  return best;
}

std::string why_confounded(const std::vector<Culprit>& suspects) {
  Factors names;
  std::array<Factors, 2> mixes;
  for (const Culprit& suspect : suspects) {
    const std::string sign = is_package_factor(suspect.factor) ? "==" : "=";
    mixes[0].push_back(suspect.factor + sign + shown_value(names.empty() ? suspect.bad : suspect.good));
    mixes[1].push_back(suspect.factor + sign + shown_value(names.empty() ? suspect.good : suspect.bad));
    names.push_back(suspect.factor);
  }
  const bool is_hardware = std::ranges::all_of(
      names, [](const std::string& name) { return name == "driver" || name.starts_with("gpu"); });
  return fmt::format(
      "{} could not be varied apart: {}; a run with {} or with {} would separate them", join(names),
      is_hardware ? "no runner ran a mix of their two sides" : "no mix of their two sides installs and runs",
      join(mixes[0], ","), join(mixes[1], ","));
}

class Search {
 public:
  Search(const SearchSpace& space, std::span<const Answer> history)
      : space_(space), history_(history), ends_{space.good, space.bad} {}

  Conclusion run() {
    if (ends_.differing().empty()) {
      return {Outcome::inconclusive,
              "the ends behave differently, but have the same Python, packages and variables; "
              "look for files that were changed by hand in one of them"};
    }
    Observation unexplained = space_.bad;
    for (int group = 1; unexplained.result == Result::bad; ++group) {
      const Factors members = find_group({space_.good, unexplained}, group);
      if (!unconfirmed_.empty()) return {Outcome::inconclusive, unconfirmed_};
      if (members.empty()) break;
      remaining_ = 1;
      unexplained = ask_with(unexplained.point, space_.good.point, members);
    }
    Conclusion conclusion = conclude(unexplained.result == Result::good);
    if (unexplained.result == Result::good) conclusion.without_culprits = unexplained.point;
    return conclusion;
  }

 private:
  [[nodiscard]] Observation ask(const Question& question, std::vector<Question> alongside = {}) const {
    for (const Answer& answer : history_) {
      if (answer.question == question) return answer.observation;
    }
    for (const Observation& end : {space_.good, space_.bad}) {
      if (!question.confirming && question.request.target == end.point) return end;
    }
    std::erase_if(alongside, [&](const Question& other) {
      return other == question || std::ranges::count(history_, other, &Answer::question) > 0;
    });
    throw NextTrial{question, remaining_, alongside};
  }

  [[nodiscard]] Observation ask_with(const Point& base, const Point& source, const Factors& factors) const {
    return ask({request_for(base, source, factors, factors)});
  }

  [[nodiscard]] Request request_for(const Point& base, const Point& source, const Factors& factors,
                                    const Factors& required) const {
    Request request{with_values_of(base, source, factors), {required.begin(), required.end()}};
    if (value_in(request.target, space_.carrier) == value_in(base, space_.carrier))
      request.required.insert(space_.carried.begin(), space_.carried.end());
    return request;
  }

  [[nodiscard]] Factors leading_among(const Factors& factors) const {
    Factors leading = space_.leading;
    std::erase_if(leading, [&](const std::string& factor) { return !has(factors, factor); });
    return leading;
  }

  /// What to allow for after the present stage: confirming, and clearing the rest.
  [[nodiscard]] int closing_trials() const { return leading_among(ends_.differing()).size() > 1 ? 3 : 2; }

  /// Takes the observation into the pair if that brings its two sides closer.
  bool narrows(Pair& pair, const Observation& seen) const {
    if (seen.result == Result::skipped) return false;
    const Pair closer = seen.result == Result::good ? Pair{seen, pair.bad} : Pair{pair.good, seen};
    const auto distance = [&](const Pair& one) {
      return std::pair(leading_among(one.differing()).size(), one.differing().size());
    };
    if (closer.differing().empty() || distance(closer) >= distance(pair)) return false;
    pair = closer;
    return true;
  }

  /// Gives the good side the bad side's `factors`, and failing that the other way round.
  bool swap_narrows(Pair& pair, const Factors& factors, const Factors& required) const {
    const auto swapped = [&](const Observation& base, const Observation& source) {
      return ask({request_for(base.point, source.point, factors, required)});
    };
    return narrows(pair, swapped(pair.good, pair.bad)) || narrows(pair, swapped(pair.bad, pair.good));
  }

  /// Tries halves, and smaller parts when no half can be tested apart from the other.
  bool some_part_narrows(Pair& pair, const Factors& factors) const {
    if (factors.size() < 2) return false;
    for (std::ptrdiff_t size = std::ssize(factors) / 2; size > 0; size /= 2) {
      for (std::ptrdiff_t start = 0; start < std::ssize(factors); start += size) {
        const Factors part(factors.begin() + start,
                           factors.begin() + std::min(start + size, std::ssize(factors)));
        if (swap_narrows(pair, part, part)) return true;
      }
    }
    return false;
  }

  /// One library that cannot be swapped must not keep the others, or the rest, from it.
  bool some_carried_narrows(Pair& pair, Factors dependencies, const Factors& leading) const {
    const Factors all = dependencies;
    std::erase_if(dependencies, [&](const std::string& factor) { return has(space_.carried, factor); });
    if (dependencies.size() == all.size() || all.size() == 1) return false;
    for (const std::string& library : space_.carried) {
      if (has(all, library) && swap_narrows(pair, {library}, leading)) return true;
    }
    return !dependencies.empty() && swap_narrows(pair, dependencies, leading);
  }

  /// A third machine that shares its card or its driver with one side may stand in for the other.
  bool some_machine_narrows(Pair& pair) const {
    const Factors both{"driver", "gpu"};
    if (!has(pair.differing(), both[0]) || !has(pair.differing(), both[1])) return false;
    return std::ranges::any_of(space_.machines, [&](const Point& machine) {
      const auto is_near = [&](const Observation& side) {
        return differing_factors(side.point, with_values_of(side.point, machine, both)).size() == 1;
      };
      return (is_near(pair.good) || is_near(pair.bad)) &&
             narrows(pair, ask_with(pair.good.point, machine, both));
    });
  }

  /// Shrinks the set of factors in which the pair differs, as far as trials allow.
  void isolate(Pair& pair, Stage stage) {
    constexpr int typical_release_trials = 4;
    for (bool narrowed = true; narrowed;) {
      Factors dependencies = pair.differing();
      const Factors leading = leading_among(dependencies);
      std::erase_if(dependencies, [&](const std::string& factor) { return has(leading, factor); });
      const Factors& splittable = leading.empty() ? dependencies : leading;
      remaining_ = halvings(splittable.size() - 1) +
                   (stage == Stage::before_releases ? typical_release_trials : 0) + closing_trials();
      narrowed = some_part_narrows(pair, splittable) || some_machine_narrows(pair);
      // Dependencies move as far as the leading factors let them, all at once; those that cannot are tied to
      // them. That waits for the boundary, where few are left.
      if (!narrowed && stage == Stage::at_boundary && !leading.empty() && !dependencies.empty()) {
        narrowed =
            swap_narrows(pair, dependencies, leading) || some_carried_narrows(pair, dependencies, leading);
      }
    }
  }

  void walk_releases(Pair& pair, const std::string& factor) {
    const Factors values =
        space_.values_between(factor, value_in(pair.good.point, factor), value_in(pair.bad.point, factor));
    const Point base = pair.good.point;
    std::vector<bool> skipped(values.size());
    std::size_t first = 0;
    std::size_t end = values.size();
    while (const auto at = next_to_try(skipped, first, end)) {
      remaining_ = halvings(end - first) + closing_trials();
      const Observation seen = ask_with(base, {{factor, values[*at]}}, {factor});
      if (seen.result == Result::good) pair.good = seen, first = *at + 1;
      if (seen.result == Result::bad) pair.bad = seen, end = *at;
      skipped[*at] = seen.result == Result::skipped;
    }
  }

  /// A release may force a dependency to move and yet allow versions of it nearer the other side. Takes the
  /// dependency as far that way as will install. True when the result changed: the pair then differs in it
  /// instead.
  bool follows_dependency(Pair& pair, const std::string& suspect, const std::string& dependency) const {
    for (const auto& [side, other] : {std::pair(pair.bad, pair.good), std::pair(pair.good, pair.bad)}) {
      const Factors values = space_.values_between(dependency, value_in(side.point, dependency),
                                                   value_in(other.point, dependency));
      // The neighbour first: where that does not install, the version is pinned.
      for (std::size_t first = 0, end = values.size(), at = 0; first < end; at = (first + end) / 2) {
        const Observation seen =
            ask({request_for(side.point, {{dependency, values[at]}}, {dependency}, {suspect, dependency})});
        if (seen.result == other.result) {
          pair = seen.result == Result::good ? Pair{seen, side} : Pair{side, seen};
          return true;
        }
        if (seen.result == Result::skipped) {
          end = at;
        } else {
          first = at + 1;
        }
      }
    }
    return false;
  }

  bool follows_a_dependency(Pair& pair, const std::string& suspect, Factors& tried) const {
    for (const std::string& dependency : pair.differing()) {
      if (dependency == suspect || !space_.loaded.contains(dependency) || has(tried, dependency)) continue;
      tried.push_back(dependency);
      if (follows_dependency(pair, suspect, dependency)) return true;
    }
    return false;
  }

  /// The factors that the pair's difference may be blamed on.
  [[nodiscard]] Factors suspects_in(const Pair& pair) const {
    Factors suspects = leading_among(pair.differing());
    if (suspects.empty()) return pair.differing();
    Factors used = suspects;
    std::erase_if(used, [&](const std::string& factor) { return space_.unused.contains(factor); });
    if (!used.empty()) return used;
    // What an unused package drags along is likelier to matter than the package itself.
    return pair.differing();
  }

  Factors narrow(Pair& pair) {
    Factors walked;
    Factors tried_apart;
    while (true) {
      isolate(pair, walked.empty() ? Stage::before_releases : Stage::at_boundary);
      Factors suspects = suspects_in(pair);
      if (suspects.empty() || (suspects.size() > 1 && !walked.empty())) return suspects;
      if (!has(walked, suspects[0])) {
        walked.push_back(suspects[0]);
        walk_releases(pair, suspects[0]);
      } else if (!follows_a_dependency(pair, suspects[0], tried_apart)) {
        return suspects;
      }
    }
  }

  [[nodiscard]] Culprit change_in(const Pair& pair, const std::string& factor, int group) const {
    Culprit change{factor, value_in(pair.good.point, factor), value_in(pair.bad.point, factor)};
    change.skipped = space_.values_between(factor, change.good, change.bad);
    change.moved_with = pair.differing();
    std::erase(change.moved_with, factor);
    change.bytes = pair.bad.bytes - pair.good.bytes;
    change.group = group;
    change.good_side = pair.good.point;
    change.bad_side = pair.bad.point;
    return change;
  }

  bool confirm(const Pair& pair, const Factors& suspects) {
    remaining_ = closing_trials();
    const auto afresh = [&](const Observation& side) {
      return Question{request_for(side.point, {}, {}, {}), true};
    };
    for (const Observation& side : {pair.good, pair.bad}) {
      if (ask(afresh(side), {afresh(pair.bad)}).result != side.result) {
        unconfirmed_ = fmt::format(
            "the search led to {}, but a fresh trial of its {} side came out differently, so the growth "
            "does not repeat reliably; seed the program, or let it run longer",
            join(suspects), side.result == Result::good ? "good" : "bad");
        return false;
      }
      --remaining_;
    }
    return true;
  }

  [[nodiscard]] bool is_blamed(const std::string& factor) const {
    return std::ranges::count(culprits_, factor, &Culprit::factor) > 0;
  }

  /// Finds one culprit in the pair, and any others without which it does no harm.
  Factors find_group(Pair pair, int group) {
    Factors members;
    while (true) {
      const Factors suspects = narrow(pair);
      if (suspects.empty() ||
          std::ranges::any_of(suspects, [&](const std::string& factor) { return is_blamed(factor); }))
        break;
      if (!confirm(pair, suspects)) break;
      // A factor that is the same at both ends moved only because another forced it, and explains nothing
      // alone.
      if (suspects.size() > 1 || !has(ends_.differing(), suspects[0])) {
        for (const std::string& factor : suspects) suspects_.push_back(change_in(pair, factor, group));
        break;
      }
      culprits_.push_back(change_in(pair, suspects[0], group));
      members.push_back(suspects[0]);
      remaining_ = closing_trials() - 1;
      pair.good = ask_with(space_.good.point, pair.bad.point, members);
      if (pair.good.result != Result::good || pair.differing().empty()) break;
    }
    return members;
  }

  [[nodiscard]] bool was_good_with_bad_value(const std::string& factor) const {
    return std::ranges::any_of(history_, [&](const Answer& answer) {
      return answer.observation.result == Result::good &&
             value_in(answer.observation.point, factor) == value_in(space_.bad.point, factor);
    });
  }

  [[nodiscard]] Conclusion conclude(bool all_explained) const {
    Conclusion conclusion{.culprits = culprits_, .suspects = suspects_};
    Factors suspected;
    for (const Culprit& suspect : suspects_) suspected.push_back(suspect.factor);
    for (const std::string& factor : ends_.differing()) {
      if (!has(space_.leading, factor) && !has(space_.carried, factor)) continue;
      const auto moved_with = [&](const Culprit& culprit) { return has(culprit.moved_with, factor); };
      if (is_blamed(factor) || has(suspected, factor) || std::ranges::any_of(culprits_, moved_with)) continue;
      (was_good_with_bad_value(factor) ? conclusion.cleared : conclusion.not_tested).push_back(factor);
    }
    std::ranges::sort(conclusion.cleared);
    std::ranges::sort(conclusion.not_tested);
    if (!culprits_.empty()) {
      conclusion.outcome = Outcome::found;
      Factors names;
      for (const Culprit& culprit : culprits_) names.push_back(culprit.factor);
      conclusion.reason =
          fmt::format("fresh trials on both sides confirm the boundary in {}", join(names, " and in "));
      if (!all_explained)
        conclusion.reason +=
            ", but reverting that in the bad end was not shown to cure it, so there may be more";
    } else if (suspected.size() > 1) {
      conclusion.outcome = Outcome::confounded;
      conclusion.reason = why_confounded(suspects_);
    } else {
      conclusion.reason =
          "the growth came and went with packages that are the same at both ends, so it cannot be pinned on "
          "a difference between them";
    }
    return conclusion;
  }

  const SearchSpace& space_;
  std::span<const Answer> history_;
  Pair ends_;
  int remaining_ = 0;
  std::vector<Culprit> culprits_;
  std::vector<Culprit> suspects_;
  std::string unconfirmed_;
};

}  // namespace

std::variant<NextTrial, Conclusion> advance(const SearchSpace& space, std::span<const Answer> history) {
  try {
    return Search(space, history).run();
  } catch (const NextTrial& next) {
    return next;
  }
}

}  // namespace membisect
