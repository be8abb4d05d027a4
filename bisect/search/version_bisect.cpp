#include "bisect/search/version_bisect.hpp"

#include <fmt/format.h>

#include <bit>

#include "model/text.hpp"

namespace membisect {
namespace {

/// A program may take only some of a `var`'s many values, such as powers of two.
constexpr int most_skipped_numbers = 8;

/// The releases of a factor between two observations, as trials rule them out.
class ReleaseRange {
 public:
  ReleaseRange(ReplayOracle& oracle, const Pair& pair, std::string factor)
      : oracle_(oracle),
        factor_(std::move(factor)),
        from_(value_in(pair.good.point, factor_)),
        to_(value_in(pair.bad.point, factor_)),
        values_(oracle.space.values_between(factor_, from_, to_)),
        skipped_(values_.size()),
        end_(values_.size()) {}

  /// Picks the next release to try on `base`. False when none is left.
  bool choose(const Point& base) {
    const auto [start, length] = longest_untried();
    if (length == 0 || (is_var_factor(factor_) && skips_ >= most_skipped_numbers)) return false;
    at_ = start + length / 2;
    oracle_.remaining = static_cast<int>(std::bit_width(end_ - first_)) + 2;
    oracle_.open =
        fmt::format("{} of {}, between {} and {}", counted(static_cast<long long>(end_ - first_), "release"),
                    factor_, shown_value(first_ == 0 ? from_ : values_[first_ - 1]),
                    shown_value(end_ == values_.size() ? to_ : values_[end_]));
    oracle_.why = length == end_ - first_ ? "it is the middle release"
                                          : "it is the middle of the longest stretch that is untried";
    if (oracle_.space.is_ready) prefer_ready(base, start + length / 4, start + length - length / 4);
    return true;
  }

  [[nodiscard]] Observation ask_on(const Point& base) const { return oracle_.ask(question_at(at_, base)); }

  /// Takes the chosen release for the pair's `side`.
  void place(Pair& pair, const Observation& seen, Result side) {
    if (side == Result::good) pair.good = seen, first_ = at_ + 1;
    if (side == Result::bad) pair.bad = seen, end_ = at_;
    skipped_[at_] = side == Result::skipped;
    // A figure between the two sides' shows that the rise is gradual.
    if (side == Result::skipped) skips_ += seen.bytes > pair.good.bytes ? most_skipped_numbers : 1;
  }

 private:
  [[nodiscard]] Question question_at(std::size_t at, const Point& base) const {
    return {oracle_.request_for(base, {{factor_, values_[at]}}, {factor_}, {factor_})};
  }

  /// Its middle is the quickest way out of a run of broken releases.
  [[nodiscard]] std::pair<std::size_t, std::size_t> longest_untried() const {
    std::pair<std::size_t, std::size_t> longest;
    for (std::size_t start = first_, at = first_; at <= end_; ++at) {
      if (at < end_ && !skipped_[at]) continue;
      if (at - start > longest.second) longest = {start, at - start};
      start = at + 1;
    }
    return longest;
  }

  /// A split at a quarter still gives 0.8 of a bit, and a build costs more than a run. What is ready changes
  /// as the search goes on, so a replay takes the one that was asked first.
  void prefer_ready(const Point& base, std::size_t from, std::size_t to) {
    std::optional<std::pair<std::size_t, std::size_t>> earliest;
    std::vector<std::size_t> near;
    for (std::size_t at = from; at < to; ++at) {
      near.push_back(at);
      if (const auto when = oracle_.when_asked(question_at(at, base));
          when && (!earliest || *when < earliest->first))
        earliest = {*when, at};
    }
    if (earliest) return void(at_ = earliest->second);
    std::ranges::stable_sort(near, {},
                             [this](std::size_t at) { return std::max(at, at_) - std::min(at, at_); });
    const auto ready = std::ranges::find_if(
        near, [&](std::size_t at) { return oracle_.space.is_ready(question_at(at, base).request); });
    if (ready == near.end() || *ready == at_) return;
    at_ = *ready;
    oracle_.why = "it is near the middle, and downloaded already";
  }

  ReplayOracle& oracle_;
  std::string factor_;
  std::string from_;
  std::string to_;
  Factors values_;
  std::vector<bool> skipped_;
  std::size_t first_ = 0;
  std::size_t end_;
  std::size_t at_ = 0;
  int skips_ = 0;
};

/// Nothing when the factor does no harm on the good environment, or cannot be tried there by itself.
std::optional<Pair> walk_on_good_end(ReplayOracle& oracle, const Pair& pair, const std::string& factor) {
  const Observation& end = oracle.space.good;
  const auto is_alone = [&](const Observation& seen) {
    return seen.result != Result::skipped &&
           oracle.leading_among(differing_factors(end.point, seen.point)) == Factors{factor};
  };
  Pair found{end, {pair.bad.point}};
  for (ReleaseRange range(oracle, found, factor); range.choose(end.point);) {
    const Observation seen = range.ask_on(end.point);
    if (!is_alone(seen)) return std::nullopt;
    range.place(found, seen, seen.result);
  }
  if (found.bad.result == Result::bad) return found;
  oracle.why = fmt::format("gives the good environment the bad environment's {} alone", factor);
  found.bad = oracle.ask_with(end.point, pair.bad.point, {factor});
  return is_alone(found.bad) && found.bad.result == Result::bad ? std::optional(found) : std::nullopt;
}

void halve_releases(ReplayOracle& oracle, Pair& pair, const std::string& factor, bool alone) {
  const Factors leading = oracle.leading_among(pair.differing());
  if (alone && leading == Factors{factor} && pair.good.point != oracle.space.good.point) {
    if (const auto found = walk_on_good_end(oracle, pair, factor)) return void(pair = *found);
  }
  const Pair start = pair;
  for (ReleaseRange range(oracle, pair, factor); range.choose(start.good.point);) {
    Observation seen = range.ask_on(start.good.point);
    // No one Python may have all the releases. Isolating at the boundary is then the control for that seam.
    if (seen.result == Result::skipped && factor != "python" && has(leading, "python")) {
      oracle.why = "that release may need the bad side's Python";
      seen = range.ask_on(with_values_of(start.good.point, start.bad.point, {"python"}));
    }
    range.place(pair, seen, seen.result);
  }
}

}  // namespace

void walk_releases(ReplayOracle& oracle, Pair& pair, const std::string& factor, bool alone) {
  const Pair start = pair;
  halve_releases(oracle, pair, factor, alone);
  if (!is_var_factor(factor)) return;
  // Where memory rises with every number, no two of them are to blame more than the rest.
  const bool are_neighbours =
      oracle.space.values_between(factor, value_in(pair.good.point, factor), value_in(pair.bad.point, factor))
          .empty();
  const Bytes step = pair.bad.bytes - pair.good.bytes;
  const Bytes whole = start.bad.bytes - start.good.bytes;
  if (are_neighbours ? 2 * step <= whole : 10 * step < 9 * whole) pair = start;
}

std::optional<Pair> further_boundary(ReplayOracle& oracle, const Observation& near, const Observation& far,
                                     const std::string& factor, Bytes least) {
  if (far.bytes - near.bytes < least || value_in(near.point, factor) == value_in(far.point, factor))
    return std::nullopt;
  oracle.why = fmt::format("the boundary in {} explains only a part of the growth", factor);
  Pair pair{near, oracle.ask_with(near.point, far.point, {factor})};
  if (pair.bad.result != Result::bad || pair.bad.bytes - near.bytes < least) return std::nullopt;
  for (ReleaseRange range(oracle, pair, factor); range.choose(near.point);) {
    const Observation seen = range.ask_on(near.point);
    const Result side = seen.bytes - near.bytes < least ? Result::good : Result::bad;
    range.place(pair, seen, seen.result == Result::skipped ? Result::skipped : side);
  }
  // Growth that creeps over many releases has no boundary.
  const bool is_step = pair.bad.bytes - pair.good.bytes >= least;
  return is_step && oracle.leading_among(pair.differing()) == Factors{factor} ? std::optional(pair)
                                                                              : std::nullopt;
}

bool follows_dependency(ReplayOracle& oracle, Pair& pair, const std::string& suspect,
                        const std::string& dependency) {
  oracle.why = fmt::format("{} moved with {}, and may be the cause itself", dependency, suspect);
  for (const auto& [side, other] : {std::pair(pair.bad, pair.good), std::pair(pair.good, pair.bad)}) {
    const Factors values = oracle.space.values_between(dependency, value_in(side.point, dependency),
                                                       value_in(other.point, dependency));
    // The neighbour first: where that does not install, the version is pinned.
    for (std::size_t first = 0, end = values.size(), at = 0; first < end; at = (first + end) / 2) {
      const Observation seen = oracle.ask(
          {oracle.request_for(side.point, {{dependency, values[at]}}, {dependency}, {suspect, dependency})});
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

}  // namespace membisect
