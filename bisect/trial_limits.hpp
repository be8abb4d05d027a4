#pragma once

#include "model/trial.hpp"

namespace membisect {

/// For the first trial, of the bad end: unless the user says how much to watch, until it is settled.
Limits first_limits(Limits asked);

/// For all other trials, so that they are watched for as long as the bad end was.
Limits limits_like(const Trial& bad, Limits first);

}  // namespace membisect
