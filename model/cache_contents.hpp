#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "model/units.hpp"

namespace membisect {

/// One thing in the cache that can be removed, and made again.
struct CacheEntry {
  std::filesystem::path folder;
  std::string kind;
  std::string contents;  // in brief
  Bytes bytes = 0;
  Bytes own_bytes = 0;  // in files with no hard link elsewhere, which removing it frees
  Seconds idle = 0;     // since it was last used
  bool is_in_use = false;
};

struct CacheContents {
  std::filesystem::path folder;
  std::vector<CacheEntry> entries;  // the least recently used first
  Bytes bytes = 0;                  // with a file that several entries share counted once
  std::optional<Bytes> limit;
  Bytes free = 0;
};

struct Pruning {
  std::vector<CacheEntry> removed;
  std::vector<CacheEntry> in_use;  // and so kept
  Bytes freed = 0;
  Bytes left_in_downloads = 0;  // in files that the installers' own caches still link to
  bool is_dry_run = false;
};

}  // namespace membisect
