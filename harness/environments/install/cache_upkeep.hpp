#pragma once

#include "harness/util/files.hpp"
#include "model/cache_contents.hpp"
#include "model/results.hpp"

namespace membisect {

/// MEMBISECT_CACHE_LIMIT, or the default; nothing when it is `none`.
std::optional<Bytes> cache_limit();

CacheContents survey_cache(const fs::path& cache);

bool is_any_entry_held(const fs::path& cache);

struct PruneRule {
  std::optional<Bytes> down_to;   // stop when the cache is this small
  std::optional<Seconds> unused;  // spare what was used since
  bool is_dry_run = false;
};

/// Removes the least recently used first, and never an entry that a process holds.
Pruning prune_cache(const fs::path& cache, const PruneRule& rule);

/// For after a build: prunes if the cache has outgrown its limit.
void enforce_cache_limit(const fs::path& cache, Progress& progress);

/// Holds the entry in which that path lies, if it lies in one.
void hold_entry_around(const fs::path& path, const fs::path& cache);

}  // namespace membisect
