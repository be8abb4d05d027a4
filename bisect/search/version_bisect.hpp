#pragma once

#include "bisect/search/replay_oracle.hpp"

namespace membisect {

/// Brings the pair's two values of the factor together. With `alone`, it first tries the releases on the good
/// end itself, which shows at no cost that the factor needs no other.
void walk_releases(ReplayOracle& oracle, Pair& pair, const std::string& factor, bool alone);

/// Two neighbouring releases past `near`, both bad, between which the growth rises by `least` or more on its
/// way to that of `far`. A partial fix is one.
std::optional<Pair> further_boundary(ReplayOracle& oracle, const Observation& near, const Observation& far,
                                     const std::string& factor, Bytes least);

/// A release may force a dependency to move and yet allow versions of it nearer the other side. Takes the
/// dependency as far that way as will install. True when the result changed: the pair then differs in it
/// instead.
bool follows_dependency(ReplayOracle& oracle, Pair& pair, const std::string& suspect,
                        const std::string& dependency);

}  // namespace membisect
