#pragma once

#include "harness/runner/fleet.hpp"

namespace membisect {

/// Checks the inputs of trials, wherever they lie, and remembers those of the trials that a command has used.
class InputLedger {
 public:
  explicit InputLedger(Fleet& fleet) : fleet_(fleet) {}

  /// Whether all are still as they were stamped, for a trial of that working folder on that runner.
  bool are_unchanged(const Settings& stamps, const fs::path& folder, const Runner& runner);

  /// `ran_here` is for a trial that saw this machine's own files.
  void add(const Settings& stamps, const fs::path& folder, const Runner& runner, bool ran_here);

  /// An input that was not the same for all those trials, or is no longer as they saw it; or nothing.
  [[nodiscard]] std::string changed_input() const;

 private:
  Fleet& fleet_;
  std::map<fs::path, std::set<std::pair<std::string, std::string>>> here_;  // by working folder
  std::map<std::string, Settings> elsewhere_;                               // by runner
  std::string changed_elsewhere_;
};

}  // namespace membisect
