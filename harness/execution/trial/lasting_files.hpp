#pragma once

#include "harness/execution/trial/trial_plan.hpp"

namespace membisect {

// What is taken out of a trial's changes before they are discarded.

/// The files below kept paths that did not exist when it began, and so could not be made real for it.
void keep_new_paths(const TrialPlan& plan);

/// The bytecode of the environment, since compiling torch takes longer than many a trial.
void keep_bytecode(const TrialPlan& plan);

/// Adds to the download caches what they lack, and returns its size. After a trial that broke off, a file may
/// be only half there, so then only what is known to be whole is added.
Bytes keep_downloads(const TrialPlan& plan, const EnvVars& variables, bool has_broken_off);

}  // namespace membisect
