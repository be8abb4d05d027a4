#pragma once

#include "bisect/reduce/syntax/edits.hpp"
#include "bisect/reduce/tester.hpp"

namespace membisect {

/// A program that showed the finding.
struct Specimen {
  Program program;
  Sighting sighting;
  Settings files;  // for the bundle, beside repro.py
};

/// Tries edits until none makes the program smaller, or the time is up.
///
/// An edit that needs no run to be refused gets none. The others are tried side by side, and the first that
/// passes is kept; any other that passed is tried again on top of it.
class Shrinker {
 public:
  /// `keep` is told of each program that is better than those before.
  Shrinker(Specimen first, Tester& tester, const Symptom& symptom, Seconds deadline,
           std::function<void(const Specimen&)> keep);

  /// False when the time was up first.
  bool run();

 private:
  bool apply_all(std::initializer_list<python::Pass> passes);
  void apply(python::Pass pass);
  void observe();
  void loosen();
  bool try_instead(const Program& program);
  [[nodiscard]] std::optional<Program> edited(const python::Batch& edits, python::Orphans orphans,
                                              bool& applies) const;
  [[nodiscard]] bool is_acceptable(const std::optional<Sighting>& sighting) const;
  [[nodiscard]] bool has_time() const;
  [[nodiscard]] Terms terms() const;
  void measure();
  void adopt(Program program, const Sighting& sighting);

  Specimen best_;
  Tester& tester_;
  const Symptom& symptom_;
  Seconds deadline_;
  std::function<void(const Specimen&)> keep_;
  python::Size size_;
  python::Usages usages_;
  python::Observation seen_;
  bool is_observed_ = false;
  double least_ = 0;
};

}  // namespace membisect
