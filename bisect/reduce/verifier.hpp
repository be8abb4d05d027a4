#pragma once

#include "bisect/reduce/measuring.hpp"

namespace membisect {

/// Runs repro.py as a maintainer would: in a fresh process and an empty folder, without the probe.
class Verifier {
 public:
  /// `base` is what every run is given.
  Verifier(const Exhibit& exhibit, const Symptom& symptom, Limits base, Bench& bench)
      : exhibit_(exhibit), symptom_(symptom), base_(std::move(base)), bench_(bench) {}

  /// With the limit that the probe's figures suggest, and not run.
  [[nodiscard]] Reproducer draft(const Specimen& specimen) const;

  /// Sets the limit by what the script itself measures, and sees that each side exits as it should. Packages
  /// that it does not need are left out of the sides, if it passes without them.
  Reproducer verify(const Specimen& specimen, Seconds timeout);

 private:
  struct Run {
    Verification verification;
    std::optional<Bytes> figure;
  };

  Run run(const Specimen& specimen, const std::string& source, const Lock& lock, Purpose side,
          Seconds timeout);
  Reproducer verify_on(const Specimen& specimen, const Measuring& measuring, const std::vector<Lock>& locks,
                       Seconds timeout);
  Lock needed_part_of(const Lock& lock, const Program& program);

  const Exhibit& exhibit_;
  const Symptom& symptom_;
  Limits base_;
  Bench& bench_;
};

}  // namespace membisect
