#pragma once

#include "harness/trials/trial_runner.hpp"
#include "model/results.hpp"

namespace membisect {

struct SettingTrials {
  std::vector<Cure> cures;
  int runs = 0;  // those that were not found stored
};

/// Runs the environment with each known setting that the finding, or a bisect's `culprit`, points to.
SettingTrials try_settings(const Finding& finding, const std::string& culprit, const MeasuredEnv& bad,
                           TrialSpec trial_spec, Reuse reuse, TrialRunner& runner);

}  // namespace membisect
