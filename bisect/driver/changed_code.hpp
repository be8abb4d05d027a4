#pragma once

#include "harness/trials/environment_source.hpp"
#include "model/results.hpp"

namespace membisect {

/// How the library's code around a cause differs between the two sides, as a few lines of a patch. Empty
/// where it does not, or where the files are not on this machine.
std::string changed_code_of(const std::vector<Cause>& causes, const ResolvedEnv& good, const ResolvedEnv& bad,
                            EnvironmentSource& source);

/// The lines of a unified diff that lie near `line` of the new file, if one of them is a change.
std::string patch_around(std::string_view patch, std::int64_t line);

}  // namespace membisect
