#pragma once

#include "model/inspection.hpp"

namespace membisect {

/// Gives a verdict and findings to the GPUs of an nvidia-smi log.
void judge_gpus(Inspection& inspection, Bytes min_growth);

}  // namespace membisect
