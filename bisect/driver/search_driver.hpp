#pragma once

#include "bisect/driver/bisection.hpp"
#include "bisect/search/comparison.hpp"
#include "harness/trials/allocation_tracer.hpp"

namespace membisect {

/// Null when the trial could not be run.
inline const TrialResult* result_in(const Expected<TrialResult>& result) {
  return result ? &*result : nullptr;
}

/// Whether its figures can be compared with another trial's.
bool is_usable(const Trial& trial);

/// What a search runs with, and where its evidence goes.
struct SearchContext {
  const BisectOptions& options;
  EnvironmentSource& source;
  TrialRunner& runner;
  AllocationTracer& tracer;
  BisectResult& result;
  Progress& progress;
};

/// An environment, and its trials so far.
struct Tried {
  ResolvedEnv environment;
  std::string label;
  Trial latest;
  std::vector<Trial> runs;      // those that are measurements
  std::string role = "repeat";  // in the evidence, when it is run again
  bool was_good = false;
  bool can_repeat = true;

  [[nodiscard]] MeasuredEnv measured() const { return {environment, latest, label}; }
};

/// Runs the trials that searches ask for, and keeps their evidence.
class SearchDriver {
 public:
  /// With a `stand_in`, its trials run on virtual GPUs: that one, where an environment names none.
  SearchDriver(const SearchContext& context, TrialSpec trial_spec,
               std::optional<Point> stand_in = std::nullopt);

  /// One like this, whose trials have other limits.
  [[nodiscard]] SearchDriver with(TrialSpec trial_spec) const {
    return {context_, std::move(trial_spec), stand_in_};
  }

  [[nodiscard]] bool stands_in() const { return stand_in_.has_value(); }

  /// As its trials have it.
  [[nodiscard]] ResolvedEnv as_run(ResolvedEnv environment) const;

  /// Runs its own trials of two environments that another driver has run. Nothing if either does not run.
  std::optional<std::array<Tried, 2>> measure_again(const Tried& good, const Tried& bad);

  [[nodiscard]] const TrialSpec& trial_spec() const { return trial_spec_; }
  [[nodiscard]] Focus focus() const { return options_.focus(); }

  void add(const Tried& end) { tried.insert_or_assign(point_of(end.environment), end); }

  /// Runs two sides again for as long as `weigh` asks for it. If the bad one is worse, its latest trial shows
  /// that.
  Comparison compare(Tried& good, Tried& bad, Comparison (*weigh)(const Sides&, const Focus&));

  Conclusion search(const Signature& signature, SearchSpace space);

  /// What came of a question, before it is held against a signature.
  struct Run {
    Question question;
    std::string name;
    std::optional<ResolvedEnv> environment;
    Expected<TrialResult> measured;
    bool is_new = true;  // else the evidence has it already
  };

  /// Side by side. `next` may be built meanwhile.
  std::vector<Run> run(const std::vector<Question>& questions, const SearchSpace& space, int remaining,
                       const std::vector<Request>& next = {});

  /// Runs it again while it is good and a fault may have been missed.
  Observation observe(const Run& ran, const Signature& signature, const SearchSpace& space,
                      const std::string& why);

  Observation observe_once(const Run& ran, const Signature& signature, const std::string& why);

  /// For a trial in which no signature sets it apart from the good environment: good, if it ran.
  Result observe_as_no_worse(const Run& ran);

  /// One trial outside a search. Those of `later` for which there is room run beside it.
  Observation try_out(const Request& request, const Signature& signature, const SearchSpace& space,
                      const std::string& why, const std::vector<Request>& later = {});

  /// How two points that were tried differ in the way of that finding.
  [[nodiscard]] std::optional<Signature> signature_between(const Finding& known, const Point& good,
                                                           const Point& bad) const;

  /// As AllocationTracer::survey, unless the user wants no diagnosis.
  std::optional<Diagnosis> survey(const Finding& like, const Tried& side);

  /// As AllocationTracer::prepare.
  void prepare_surveys(const Finding& like, const std::vector<MeasuredEnv>& sides) {
    if (options_.diagnose) context_.tracer.prepare(like, sides);
  }

  std::map<Point, Tried> tried;
  std::string good_label;

 private:
  Run with_extensions_moved(Run ran, SearchSpace& space, const Signature& signature);
  std::optional<Observation> answer_from_same_files(const Question& question, const SearchSpace& space,
                                                    const std::vector<Answer>& history);
  bool belies_same_files(const std::vector<Run>& runs, const Signature& signature);
  std::size_t spare_room(const SearchSpace& space, std::size_t needed);
  Expected<ResolvedEnv> resolve(const Request& request, const SearchSpace& space);
  bool needs_a_trial(const Request& request, const SearchSpace& space);
  bool is_cheap_to_build(const Request& request, const SearchSpace& space);
  void add_later_questions(const NextTrial& next, const SearchSpace& space,
                           const std::vector<Answer>& history, std::vector<Question>& questions);
  void note_trial(TrialSummary summary, const TrialResult* measured);
  Classification classify_side(const Signature& signature, const Tried& side);
  [[nodiscard]] bool is_worth_building_ahead(const SearchSpace& space) const;

  SearchContext context_;
  const BisectOptions& options_;
  TrialSpec trial_spec_;
  std::optional<Point> stand_in_;
  EnvironmentSource& source_;
  TrialRunner& runner_;
  Progress& progress_;
  std::map<Point, Result> assumed_;  // of releases that were not run, as their files are those of another
  bool trusts_same_files_ = true;
  Room room_;  // when it was last asked for
  Seconds last_run_ = 0;
  Seconds last_build_ = 0;
  bool has_seen_flakiness_ = false;
  std::vector<std::string> unloadable_;  // in words
};

}  // namespace membisect
