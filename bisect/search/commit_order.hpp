#pragma once

#include <set>
#include <span>

#include "model/finding.hpp"

namespace membisect {

/// How likely a commit is to have brought a finding.
enum class Suspicion : std::uint8_t {
  none,      // it changes nothing that the program loaded
  loaded,    // it does
  function,  // it changes the function of a cause
  line,      // it adds or removes a cause's line, or the attribute that holds the memory
};

/// `patch` has no context, and names each hunk's function. `loaded` are files from site-packages; without
/// any, every file may have been loaded.
Suspicion suspicion_of(std::string_view patch, const Finding& finding, const std::set<std::string>& loaded);

/// The commit to try next, of those strictly between the good one and the bad one. `steps[i]` is of the
/// change from commit i - 1 to commit i. Nothing where no loaded file changes between the two.
std::optional<std::size_t> next_commit(std::span<const Suspicion> steps, std::size_t good, std::size_t bad,
                                       bool follows_hints);

}  // namespace membisect
