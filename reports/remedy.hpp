#pragma once

#include <string>

#include "model/finding.hpp"

namespace membisect {

/// What most often cures such a finding, in a sentence. Empty when it needs no cure.
std::string remedy_for(const Finding& finding);

/// What would lower a peak, or nothing where its makeup does not tell.
std::string remedy_for(const Makeup& peak);

}  // namespace membisect
