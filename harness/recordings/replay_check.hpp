#pragma once

#include "harness/recordings/finishing.hpp"
#include "model/recorded.hpp"

namespace membisect {

/// Which loop's iterations become the steps. Nothing when the program ran no loop of its own.
std::optional<recording::StepChoice> choose_steps(const Series& series, const TrialSpec& trial_spec);

/// Compares tensor bytes over the first `steps`. With `is_whole`, the peaks also cover what follows them.
std::vector<Agreement> compare_replay(const Series& original, const recording::StepChoice& choice,
                                      const Series& replay, std::int64_t steps, bool is_whole);

}  // namespace membisect
