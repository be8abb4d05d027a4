#pragma once

#include "bisect/driver/search_driver.hpp"

namespace membisect {

/// Gives each change the finding that its own two sides show, in place of the environments'.
void restate_findings(Conclusion& conclusion, const SearchDriver& trials);

/// Where the bad environment has its excess, if that is not where the first culprit brings one.
std::optional<Locus> locus_missed_by(const Conclusion& conclusion, const Tried& bad_endpoint,
                                     SearchDriver& trials);

/// Chooses between the answer of the first search and that of a second one, which followed `locus`.
Conclusion better_answer(Conclusion first, Conclusion second, const Locus& locus, const SearchDriver& trials);

/// Where two environments that grow alike do so at different places.
std::optional<Locus> new_leak_between(const Tried& good, const Tried& bad, const Finding& leak,
                                      SearchDriver& trials);

}  // namespace membisect
