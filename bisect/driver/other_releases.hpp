#pragma once

#include "bisect/driver/search_driver.hpp"

namespace membisect {

// Releases that a search for the boundary would not try.

/// Tries the package's newest release that installs in the place of the culprit, and says in the culprit what
/// came of it.
void try_newest_release(Culprit& culprit, const Signature& signature, const SearchSpace& space,
                        EnvironmentSource& source, SearchDriver& trials);

/// Tries the releases up to that one on `base`, unless it still has the growth.
void find_first_cured(Culprit& culprit, const Point& base, const Signature& signature,
                      const SearchSpace& space, SearchDriver& trials);

struct Scan {
  std::vector<ScannedFactor> factors;
  std::optional<Point> first_bad;
};

/// Tries every release of each leading factor on the good environment. Without a `signature`, the worst trial
/// gives one.
Scan scan_releases(const SearchSpace& space, std::optional<Signature> signature, const Focus& focus,
                   SearchDriver& trials);

}  // namespace membisect
