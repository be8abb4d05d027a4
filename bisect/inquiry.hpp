#pragma once

#include "bisect/bisection.hpp"
#include "bisect/search_space.hpp"

namespace membisect {

/// Runs the trials that the search asks for, from two ends that differ to a conclusion.
class Inquiry {
 public:
  /// `limits` are those of every trial. The evidence goes into `result`.
  Inquiry(const BisectOptions& options, Limits limits, Bench& bench, BisectResult& result,
          Progress& progress);

  Conclusion run(const Signature& signature, const Side& good, const Side& bad);

 private:
  Conclusion search_for_all(const Signature& signature, SearchSpace space);
  Conclusion search(const Signature& signature, SearchSpace space);
  void answer(const NextTrial& next, const Signature& signature, const SearchSpace& space,
              std::vector<Answer>& history);
  std::optional<SearchSpace> space_inside(const Culprit& image);
  void look_inside_images(Conclusion& conclusion);
  bool look_inside_merge(Culprit& merge, const Signature& signature);
  void name_commit(Conclusion& conclusion, const Signature& signature);
  void mention_other_machines(Conclusion& conclusion) const;
  [[nodiscard]] std::string label_of(const Point& point, const SearchSpace& space) const;

  const BisectOptions& options_;
  Focus focus_;
  Limits limits_;
  Bench& bench_;
  BisectResult& result_;
  Progress& progress_;
  std::string good_label_;
  std::map<Point, Trial> trials_;  // the latest at each point
};

}  // namespace membisect
