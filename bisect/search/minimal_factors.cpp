#include "bisect/search/minimal_factors.hpp"

#include <fmt/format.h>

#include <bit>

#include "model/text.hpp"

namespace membisect {
namespace {

class FactorMinimizer {
 public:
  explicit FactorMinimizer(ReplayOracle& oracle) : oracle_(oracle) {}

  bool narrow_once(Pair& pair, Phase phase) const {
    constexpr int typical_release_trials = 4;
    Factors dependencies = pair.differing();
    const Factors leading = oracle_.leading_among(dependencies);
    const std::set<std::string_view> leaders(leading.begin(), leading.end());
    std::erase_if(dependencies, [&](const std::string& factor) { return leaders.contains(factor); });
    const Factors& splittable = leading.empty() ? dependencies : leading;
    oracle_.remaining = static_cast<int>(std::bit_width(splittable.size() - 1)) +
                        (phase == Phase::before_releases ? typical_release_trials : 0) + 2;
    oracle_.open = counted(std::ssize(splittable), "factor") + ": " + some_of(splittable);
    if (hint_narrows(pair, splittable) || unused_narrow(pair, splittable) ||
        some_part_narrows(pair, splittable) || some_machine_narrows(pair))
      return true;
    // Dependencies move as far as the leading factors let them, all at once; those that cannot are tied to
    // them. That waits for the boundary, where few are left.
    return phase == Phase::at_boundary && !leading.empty() && !dependencies.empty() &&
           (swap_narrows(pair, dependencies, leading) || some_carried_narrows(pair, dependencies, leading));
  }

 private:
  bool hint_narrows(Pair& pair, const Factors& factors) const {
    const SearchSpace& space = oracle_.space;
    const bool is_first_question = pair.good.point == space.good.point && pair.bad.point == space.bad.point;
    if (!is_first_question || factors.size() < least_factors_for_hint || !has(factors, space.hint))
      return false;
    oracle_.why = fmt::format("changes {} alone, inside which the memory is allocated", space.hint);
    return narrows(pair, oracle_.ask_with(pair.good.point, pair.bad.point, {space.hint}));
  }

  /// One trial rules out all that was never loaded. It is still a trial: a package can act by being there.
  bool unused_narrow(Pair& pair, const Factors& factors) const {
    Factors used = factors;
    const auto unused =
        std::erase_if(used, [&](const std::string& factor) { return oracle_.space.unused.contains(factor); });
    if (used.empty() || unused < used.size()) return false;
    oracle_.why = fmt::format("changes all but the {} that the program never loaded",
                              counted(static_cast<long long>(unused), "package"));
    return narrows(pair, oracle_.ask_with(pair.good.point, pair.bad.point, used));
  }

  /// Takes the observation into the pair if that brings its two sides closer.
  bool narrows(Pair& pair, const Observation& seen) const {
    if (seen.result == Result::skipped) return false;
    const Pair closer = seen.result == Result::good ? Pair{seen, pair.bad} : Pair{pair.good, seen};
    const auto distance = [&](const Pair& one) {
      return std::pair(oracle_.leading_among(one.differing()).size(), one.differing().size());
    };
    if (closer.differing().empty() || distance(closer) >= distance(pair)) return false;
    pair = closer;
    return true;
  }

  /// Gives the good side the bad side's `factors`, and failing that the other way round.
  bool swap_narrows(Pair& pair, const Factors& factors, const Factors& required) const {
    const auto swapped = [&](const Observation& base, const Observation& source) {
      oracle_.why = fmt::format("gives the {} side the other's {}",
                                base.result == Result::good ? "good" : "bad", some_of(factors));
      return oracle_.ask({oracle_.request_for(base.point, source.point, factors, required)});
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
    std::erase_if(dependencies,
                  [&](const std::string& factor) { return has(oracle_.space.carried, factor); });
    if (dependencies.size() == all.size() || all.size() == 1) return false;
    for (const std::string& library : oracle_.space.carried) {
      if (has(all, library) && swap_narrows(pair, {library}, leading)) return true;
    }
    return !dependencies.empty() && swap_narrows(pair, dependencies, leading);
  }

  /// A third machine that shares its GPU or its driver with one side may stand in for the other.
  bool some_machine_narrows(Pair& pair) const {
    const Factors both{"driver", "gpu"};
    if (!has(pair.differing(), both[0]) || !has(pair.differing(), both[1])) return false;
    oracle_.why = "a third machine may tell the GPU from the driver";
    return std::ranges::any_of(oracle_.space.machines, [&](const Point& machine) {
      const auto is_near = [&](const Observation& side) {
        return differing_factors(side.point, with_values_of(side.point, machine, both)).size() == 1;
      };
      return (is_near(pair.good) || is_near(pair.bad)) &&
             narrows(pair, oracle_.ask_with(pair.good.point, machine, both));
    });
  }

  ReplayOracle& oracle_;
};

}  // namespace

void isolate(ReplayOracle& oracle, Pair& pair, Phase phase) {
  while (FactorMinimizer(oracle).narrow_once(pair, phase)) continue;
}

}  // namespace membisect
