#pragma once

#include "model/finding.hpp"

namespace membisect {

/// Whether it is what piles up over a model's layers, in one forward pass.
bool is_one_pass(const Finding& finding);

/// Leaves one finding for each cause.
void drop_restatements(std::vector<Finding>& findings);

}  // namespace membisect
