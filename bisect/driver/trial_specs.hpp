#pragma once

#include "model/trial.hpp"

namespace membisect {

/// For the first trial, of the bad environment: unless the user says how much to watch, until it is settled.
TrialSpec first_trial_spec(TrialSpec asked);

/// For all other trials, so that they are watched for as long as the bad environment was.
TrialSpec trial_spec_like(const Trial& bad, TrialSpec first);

}  // namespace membisect
