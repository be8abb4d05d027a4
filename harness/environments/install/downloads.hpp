#pragma once

#include "harness/environments/install/uv.hpp"

namespace membisect {

/// The size of each file that building the environment may fetch, by URL; nothing when a server does not
/// tell.
std::optional<std::map<std::string, Bytes>> downloads_for(ResolvedEnv environment, Uv& uv);

}  // namespace membisect
