#pragma once

#include "bisect/reduce/measuring.hpp"

namespace membisect {

inline void add_note(Reproducer& made, const std::string& note) {
  made.note += (made.note.empty() ? "" : "\n") + note;
}

/// Runs repro.py as a maintainer would: in a fresh process and an empty folder, without the probe.
class Verifier {
 public:
  /// `base` is what every run is given. From `deadline` on, it runs no more than it must.
  Verifier(const Exhibit& exhibit, const Symptom& symptom, const Secrets& secrets, Limits base,
           Seconds deadline, Bench& bench)
      : exhibit_(exhibit),
        symptom_(symptom),
        secrets_(secrets),
        base_(std::move(base)),
        deadline_(deadline),
        bench_(bench) {}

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
  Reproducer verify_leanly(const Specimen& specimen, Seconds timeout);
  [[nodiscard]] std::vector<std::string> secrets_given_to(const Specimen& specimen) const;
  [[nodiscard]] bool has_time() const;
  Lock needed_part_of(const Lock& lock, const Program& program);

  const Exhibit& exhibit_;
  const Symptom& symptom_;
  const Secrets& secrets_;
  Limits base_;
  Seconds deadline_;
  Bench& bench_;
  bool uses_stand_ins_ = true;  // for the secrets that the ENVs and the command give, as the bundle does
};

}  // namespace membisect
