#pragma once

#include "harness/system/process.hpp"
#include "harness/trial/input_stamps.hpp"
#include "harness/trial/trial_plan.hpp"

namespace membisect {

/// Has the probe write down the paths that the command depends on.
void watch_inputs(Command& command, const TrialPlan& plan);

/// What it wrote down. `variables` are the command's.
Inputs inputs_of(const TrialPlan& plan, const Settings& variables);

}  // namespace membisect
