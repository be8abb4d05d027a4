#pragma once

#include "bisect/driver/search_driver.hpp"

namespace membisect {

/// For a culprit in `rev`: goes on into the branch of a guilty merge if `may_search`, and fills in its
/// commit.
void name_own_commit(Culprit& culprit, const Signature& signature, bool may_search,
                     const GitRepository& repository, SearchDriver& trials, Progress& progress);

/// Goes on from a package's guilty release to the commit, or says in the culprit why it cannot.
void find_package_commit(Culprit& culprit, const Signature& signature, const SearchContext& context,
                         SearchDriver& trials);

}  // namespace membisect
