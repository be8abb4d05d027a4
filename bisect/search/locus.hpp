#pragma once

#include "bisect/search/signature.hpp"

namespace membisect {

// These take diagnoses whose shares are of the whole run, as AllocationTracer::survey gives them.

Bytes bytes_at(const Locus& locus, const Diagnosis& diagnosis);

/// Where both environments leak: a line of the bad environment's that the good environment lacks, or else
/// another holder.
std::optional<Locus> new_leak_in(const Diagnosis& bad, const Diagnosis& good);

/// Where the bad environment has its excess, if the boundary between `good_side` and `bad_side` brings
/// another.
std::optional<Locus> other_locus(const Diagnosis& good_side, const Diagnosis& bad_side,
                                 const Diagnosis& bad_endpoint, bool compares_holders);

}  // namespace membisect
