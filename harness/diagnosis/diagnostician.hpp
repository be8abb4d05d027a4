#pragma once

#include "harness/runner/bench.hpp"

namespace membisect {

/// A trial, with what it takes to run it again.
struct Patient {
  const Lock& lock;
  const Trial& trial;
  std::string label;
};

/// Runs a workload again with every allocation traced, to give a finding its line and its holder.
class Diagnostician {
 public:
  Diagnostician(Bench& bench, Limits limits, Reuse reuse)
      : bench_(bench), limits_(std::move(limits)), reuse_(reuse) {}

  /// The first finding, and the next two of those that still climb in another way.
  void diagnose(std::vector<Finding>& findings, const Patient& patient);

  /// In a bisect, `good` is the side that it is worse than.
  void diagnose(Finding& finding, const Patient& patient, const Patient* good = nullptr);

  /// What each line has of the patient's own finding of that kind, over the whole run. It has no shares where
  /// there is no such finding, and is nothing where that cannot be traced.
  std::optional<Diagnosis> survey(const Finding& like, const Patient& patient);

  /// Has that environment traced afresh from now on, as a confirmation needs.
  void forget(const Lock& lock);

  /// Those that were run now, and not found stored.
  [[nodiscard]] int runs() const { return runs_; }

  /// The lines that hold more at the bad end's peak than at the good end's, those that differ most first.
  [[nodiscard]] const std::vector<SiteShare>& sites() const { return sites_; }

 private:
  std::optional<Diagnosis> run(const Finding& finding, const Patient& patient);

  /// Why the patient cannot be traced, if it cannot.
  [[nodiscard]] std::string obstacle_to(const Finding& finding, const Patient& patient) const;

  std::optional<Cure> try_expandable_segments(const Patient& patient);

  Bench& bench_;
  Limits limits_;
  Reuse reuse_;
  int runs_ = 0;
  std::set<Point> forgotten_;
  std::vector<SiteShare> sites_;
  std::map<std::pair<Point, std::string>, std::optional<Diagnosis>> known_;  // by what was traced
};

}  // namespace membisect
