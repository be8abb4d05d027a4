#pragma once

#include "harness/trials/environment_source.hpp"
#include "harness/trials/trial_runner.hpp"
#include "model/results.hpp"

namespace membisect {

/// Runs a workload again with every allocation traced, to give a finding its line and its holder.
class AllocationTracer {
 public:
  /// A job that runs `in_place` is a real one, and is not run again.
  AllocationTracer(EnvironmentSource& environments, TrialRunner& runner, TrialSpec trial_spec, Reuse reuse,
                   bool in_place = false)
      : environments_(environments),
        runner_(runner),
        trial_spec_(std::move(trial_spec)),
        reuse_(reuse),
        in_place_(in_place) {}

  /// The first finding, and the next two of those that still climb in another way.
  void diagnose(std::vector<Finding>& findings, const MeasuredEnv& traced);

  /// In a bisect, `good` is the side that it is worse than.
  void diagnose(Finding& finding, const MeasuredEnv& traced, const MeasuredEnv* good = nullptr);

  /// What each line has of the trial's own finding of that kind, over the whole run. It has no shares where
  /// there is no such finding, and is nothing where that cannot be traced.
  std::optional<Diagnosis> survey(const Finding& like, const MeasuredEnv& traced);

  /// Has that environment traced afresh from now on, as a confirmation needs.
  void forget(const ResolvedEnv& environment);

  /// Those that were run now, and not found stored.
  [[nodiscard]] int runs() const { return runs_; }

  /// The lines that hold more at the bad environment's peak than at the good environment's, those that differ
  /// most first.
  [[nodiscard]] const std::vector<SiteShare>& sites() const { return sites_; }

 private:
  std::optional<Diagnosis> run(const Finding& finding, const MeasuredEnv& traced);

  /// Why the trial cannot be traced, if it cannot.
  [[nodiscard]] std::string obstacle_to(const Finding& finding, const MeasuredEnv& traced) const;

  std::optional<Cure> try_expandable_segments(const MeasuredEnv& traced);

  EnvironmentSource& environments_;
  TrialRunner& runner_;
  TrialSpec trial_spec_;
  Reuse reuse_;
  bool in_place_;
  int runs_ = 0;
  std::set<Point> forgotten_;
  std::vector<SiteShare> sites_;
  std::map<std::pair<Point, std::string>, std::optional<Diagnosis>> known_;  // by what was traced
};

}  // namespace membisect
