#pragma once

#include <filesystem>
#include <vector>

namespace membisect {

/// Has a command see all files as they are, and discards what it changes. All paths are canonical.
struct Isolation {
  std::filesystem::path scratch;              // takes the changes
  std::vector<std::filesystem::path> real;    // existing paths below which writes are not discarded
  std::vector<std::filesystem::path> likely;  // to be written to, so they come first for an overlay
  bool may_mount = true;
  bool is_confined = false;  // it has no network, and sees no other process
};

}  // namespace membisect
