#pragma once

#include "bisect/bisection.hpp"
#include "bisect/search/comparison.hpp"
#include "harness/diagnosis/diagnostician.hpp"

namespace membisect {

/// What a search runs with, and where its evidence goes.
struct SearchMeans {
  const BisectOptions& options;
  Bench& bench;
  Diagnostician& diagnostician;
  BisectResult& result;
  Progress& progress;
};

/// An environment, and its trials so far.
struct Tried {
  Lock lock;
  std::string label;
  Trial latest;
  std::vector<Trial> runs;      // those that are measurements
  std::string role = "repeat";  // in the evidence, when it is run again
  bool was_good = false;
  bool can_repeat = true;

  [[nodiscard]] Patient patient() const { return {lock, latest, label}; }
};

/// Runs the trials that searches ask for, and keeps their evidence.
class Trials {
 public:
  /// `limits` are those of every trial.
  Trials(const SearchMeans& means, Limits limits);

  [[nodiscard]] const Limits& limits() const { return limits_; }
  [[nodiscard]] Focus focus() const { return options_.focus(); }

  void add(const Tried& end) { tried.insert_or_assign(point_of(end.lock), end); }

  /// Runs two sides again for as long as `weigh` asks for it. If the bad one is worse, its latest trial shows
  /// that.
  Comparison compare(Tried& good, Tried& bad, Comparison (*weigh)(const Sides&, const Focus&));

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

  /// Runs it again while it is good and a fault may have been missed.
  Observation observe(const Run& ran, const Signature& signature, const SearchSpace& space,
                      const std::string& why);

  /// For a trial in which no signature sets it apart from the good end: good, if it ran.
  Result observe_as_no_worse(const Run& ran);

  /// One trial outside a search.
  Observation try_out(const Request& request, const Signature& signature, const SearchSpace& space,
                      const std::string& why);

  /// How two points that were tried differ in the way of that finding.
  [[nodiscard]] std::optional<Signature> signature_between(const Finding& known, const Point& good,
                                                           const Point& bad) const;

  /// As Diagnostician::survey, unless the user wants no diagnosis.
  std::optional<Diagnosis> survey(const Finding& like, const Tried& side);

  std::map<Point, Tried> tried;
  std::string good_label;

  /// Gives the environments that the resolver cannot, if it is set.
  std::function<OrUnavailable<Lock>(const Request&)> resolve_instead;

 private:
  Observation observe_once(const Run& ran, const Signature& signature, const std::string& why);
  Classification classify_side(const Signature& signature, const Tried& side);
  [[nodiscard]] bool is_worth_building_ahead() const;

  const BisectOptions& options_;
  Limits limits_;
  Bench& bench_;
  Diagnostician& diagnostician_;
  BisectResult& result_;
  Progress& progress_;
  Seconds last_run_ = 0;
  Seconds last_build_ = 0;
  bool has_seen_flakiness_ = false;
};

}  // namespace membisect
