#pragma once

#include "model/results.hpp"

namespace membisect {

// What a finding's bytes are, from the censuses of diagnostic runs. Each list has the largest first.

Makeup makeup_of(const Census& peak);

/// What the bad side's peak has beyond the good side's. Lines may have moved between the two.
std::vector<Cause> causes_of_excess(const Census& bad, const Census& good);

/// What was gained over a stretch of steps, scaled to the finding's bytes.
std::vector<Cause> causes_of_growth(const Census& census, const Finding& finding);

/// Without what the good side gains at the same places.
std::vector<Cause> beyond(std::vector<Cause> bad, const std::vector<Cause>& good);

/// What each library line holds at the two peaks.
std::vector<SiteShare> library_lines_of(const Census& bad, const Census& good);

/// Joins those that are alike, and keeps the largest until they explain `whole`.
std::vector<Cause> main_causes(const std::vector<Cause>& all, Bytes whole);

Bytes bytes_in(const std::vector<Blocks>& all);

/// Makes it `bytes`, with a count to match.
void resize(Blocks& blocks, Bytes bytes);

}  // namespace membisect
