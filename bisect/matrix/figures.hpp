#pragma once

#include "model/matrix.hpp"

namespace membisect {

/// Fills in what the trial showed.
void take_trial(Night& night, const Trial& trial, const std::string& step_loop);

/// The night after a second trial, which was run because the first looked like a regression. Only what both
/// show counts.
Night after_repeat(Night first, const Night& second);

}  // namespace membisect
