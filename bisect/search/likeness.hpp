#pragma once

#include "bisect/search/comparison.hpp"

namespace membisect {

/// What it means that neither environment is worse than the other, with the figures that this rests on.
Settled explain_likeness(const Sides& ends, const Focus& focus);

/// Such as "peak of 1.2 GiB in cuda.allocated, 3.0 MiB in host.heap".
std::string peaks_in_words(const Trial& trial);

}  // namespace membisect
