#pragma once

#include "harness/util/git_repository.hpp"
#include "model/errors.hpp"
#include "model/results.hpp"

namespace membisect {

/// The address of the source repository that a package's METADATA names, or nothing.
std::string repository_in(std::string_view metadata);

struct ClonedReleases {
  GitRepository repository;
  std::string url;                   // as pip wants it, without a revision
  std::vector<std::string> commits;  // of each version's tag
};

/// Clones an address or a folder into the cache, once, and fetches again when a tag is missing.
Expected<ClonedReleases> clone_with_releases(const std::string& address, const std::string& package,
                                             const std::vector<std::string>& versions, Progress& progress);

}  // namespace membisect
