#pragma once

#include <algorithm>

#include "bisect/search/search.hpp"

namespace membisect {

using Factors = std::vector<std::string>;

inline bool has(const Factors& factors, const std::string& factor) {
  return std::ranges::count(factors, factor) > 0;
}

Point with_values_of(Point base, const Point& source, const Factors& factors);

/// Names the first few.
std::string some_of(const Factors& factors);

struct Pair {
  Observation good;
  Observation bad;

  [[nodiscard]] Factors differing() const { return differing_factors(good.point, bad.point); }
};

/// Lets the search be written as if it could run trials. `ask` answers from the history or throws the
/// NextTrial, so each call of `advance` replays the search from the start, and so does resuming.
class ReplayOracle {
 public:
  ReplayOracle(const SearchSpace& of, std::span<const Answer> answers) : space(of), history(answers) {}

  [[nodiscard]] Observation ask(const Question& question, std::vector<Question> alongside = {}) const;

  /// Gives `base` the values that `source` has for those factors.
  [[nodiscard]] Observation ask_with(const Point& base, const Point& source, const Factors& factors) const {
    return ask({request_for(base, source, factors, factors)});
  }

  [[nodiscard]] Request request_for(const Point& base, const Point& source, const Factors& factors,
                                    const Factors& required) const;

  /// Its place in the history.
  [[nodiscard]] std::optional<std::size_t> when_asked(const Question& question) const;

  /// In the order of their likelihood. `factors` are sorted.
  [[nodiscard]] Factors leading_among(const Factors& factors) const;

  const SearchSpace& space;
  std::span<const Answer> history;

  /// What a first trial got wrong, by the majority of later ones at its point.
  std::optional<Observation> correction;

  // For the next trial.
  int remaining = 0;
  std::string why;
  std::string open;
};

}  // namespace membisect
