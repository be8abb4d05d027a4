#pragma once

#include "harness/execution/trial/local_trial.hpp"

namespace membisect {

/// Where a trial on a virtual GPU used values that were guessed, runs it again with very different guesses,
/// and notes in its series whether they steered it.
void try_other_guesses(const TrialPlan& plan, RawTrial& trial);

}  // namespace membisect
