#pragma once

#include "bisect/search/differences.hpp"

namespace membisect {

/// The first steps of both environments, which already differ as their whole runs do.
struct ShortTrial {
  std::int64_t steps = 0;
  std::string loop;  // its identity
  Trial good;
  Trial bad;
  Signature signature;
};

/// The shortest that shows `whole`, with room to spare. Nothing unless it halves a trial, and saves seconds.
std::optional<ShortTrial> find_short_trial(const Signature& whole, const Trial& good, const Trial& bad,
                                           const Focus& focus);

}  // namespace membisect
