#pragma once

#include "harness/environments/uv.hpp"

namespace membisect {

/// The size of each file that building the lock may fetch, by URL; nothing when a server does not tell.
std::optional<std::map<std::string, Bytes>> downloads_for(Lock lock, Uv& uv);

}  // namespace membisect
