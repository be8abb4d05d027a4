#pragma once

#include "bisect/search/interview.hpp"

namespace membisect {

enum class Phase : std::uint8_t { before_releases, at_boundary };

/// Shrinks the set of factors in which the pair differs, as far as trials allow (Zeller's delta debugging).
void isolate(Interview& interview, Pair& pair, Phase phase);

}  // namespace membisect
