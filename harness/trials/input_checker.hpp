#pragma once

#include "harness/execution/dispatch/runner_pool.hpp"

namespace membisect {

/// Checks the inputs of trials, wherever they lie, and remembers those of the trials that a command has used.
class InputChecker {
 public:
  explicit InputChecker(RunnerPool& pool) : pool_(pool) {}

  /// Whether all are still as they were stamped, for a trial of that working folder on that runner.
  bool are_unchanged(const StringMap& stamps, const fs::path& folder, const Runner& runner);

  /// `ran_here` is for a trial that saw this machine's own files.
  void add(const StringMap& stamps, const fs::path& folder, const Runner& runner, bool ran_here);

  /// An input that was not the same for all those trials, or is no longer as they saw it; or nothing.
  [[nodiscard]] std::string changed_input() const;

 private:
  RunnerPool& pool_;
  std::map<fs::path, std::set<std::pair<std::string, std::string>>> here_;  // by working folder
  std::map<std::string, StringMap> elsewhere_;                              // by runner
  std::string changed_elsewhere_;
};

}  // namespace membisect
