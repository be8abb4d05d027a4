#pragma once

#include "bisect/driver/search_driver.hpp"

namespace membisect {

/// For a culprit in `rev`: goes on into the branch of a guilty merge if `may_search`, and fills in its
/// commit.
void name_own_commit(Culprit& culprit, const Signature& signature, bool may_search,
                     const GitRepository& repository, SearchDriver& trials, Progress& progress);

/// Goes on from a package's guilty release to the commit, or says in the culprit why it cannot. `address` is
/// that of its repository, or empty to take it from the package's metadata.
void find_package_commit(Culprit& culprit, const Signature& signature, std::string address,
                         EnvironmentSource& source, SearchDriver& trials, Progress& progress);

}  // namespace membisect
