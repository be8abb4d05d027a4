#pragma once

#include "bisect/bisection.hpp"

namespace membisect {

/// Runs the trials that searches ask for, and keeps their evidence.
class Trials {
 public:
  /// `limits` are those of every trial. The evidence goes into `result`.
  Trials(const BisectOptions& options, Limits limits, Bench& bench, BisectResult& result, Progress& progress);

  Conclusion search(const Signature& signature, SearchSpace space);

  /// What came of a question, before it is held against a signature.
  struct Run {
    Question question;
    std::string name;
    std::optional<Lock> lock;
    OrUnavailable<Measured> measured;
    bool is_new = true;  // else the evidence has it already
  };

  /// Side by side. `next` may be built meanwhile.
  std::vector<Run> run(const std::vector<Question>& questions, const SearchSpace& space, int remaining,
                       const std::vector<Request>& next = {});

  Observation observe(const Run& ran, const Signature& signature, const std::string& why);

  /// For a trial in which no signature sets it apart from the good end: good, if it ran.
  Result observe_as_no_worse(const Run& ran);

  /// One trial outside a search.
  Observation try_out(const Request& request, const Signature& signature, const SearchSpace& space,
                      const std::string& why);

  std::map<Point, Trial> latest;  // at each point
  std::string good_label;

  /// Gives the environments that the resolver cannot, if it is set.
  std::function<OrUnavailable<Lock>(const Request&)> resolve_instead;

 private:
  [[nodiscard]] std::string label_of(const Point& point, const SearchSpace& space) const;
  [[nodiscard]] bool is_worth_building_ahead() const;

  const BisectOptions& options_;
  Limits limits_;
  Bench& bench_;
  BisectResult& result_;
  Progress& progress_;
  Seconds last_run_ = 0;
  Seconds last_build_ = 0;
};

}  // namespace membisect
