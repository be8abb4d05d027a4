#pragma once

#include "bisect/search/replay_oracle.hpp"

namespace membisect {

enum class Phase : std::uint8_t { before_releases, at_boundary };

/// Shrinks the set of factors in which the pair differs, as far as trials allow (Zeller's delta debugging).
void isolate(ReplayOracle& oracle, Pair& pair, Phase phase);

}  // namespace membisect
