#pragma once

#include "model/inspection.hpp"

namespace membisect {

/// Gives a verdict and findings to the cards of an nvidia-smi log.
void judge_cards(Inspection& inspection, Bytes min_growth);

}  // namespace membisect
