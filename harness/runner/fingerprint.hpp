#pragma once

#include <string>

#include "model/trial.hpp"

namespace membisect {

/// A stored trial is reused only for the same question and the same inputs. The question is what is known
/// before the run. `place` stands for the machine, the image and the declared data.
std::string question_of(const Workload& workload, const Lock& lock, const Limits& limits,
                        const std::string& place);

}  // namespace membisect
