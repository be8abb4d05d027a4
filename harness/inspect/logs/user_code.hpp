#pragma once

#include <algorithm>
#include <string>

#include "model/text.hpp"

namespace membisect {

/// From the path alone, since the file is on another machine, which may run Windows.
inline bool is_users_file(std::string path) {
  std::ranges::replace(path, '\\', '/');
  if (path.starts_with('<')) return path.starts_with("<stdin") || path.starts_with("<ipython-input");
  return !contains(path, "site-packages/") && !contains(path, "dist-packages/") &&
         !contains(path, "/lib/python3") && !contains(path, "/Lib/");
}

}  // namespace membisect
