#pragma once

#include <optional>

#include "harness/system/files.hpp"
#include "model/errors.hpp"

namespace membisect {

constexpr const char* cache_marker = ".membisect-complete";

inline bool is_cached(const fs::path& folder) { return fs::exists(folder / cache_marker); }

/// Locked by those who use the entry, and as old as its last use.
inline fs::path use_file_of(const fs::path& folder) { return folder.string() + ".use"; }

/// Keeps the entry from being pruned until this process ends.
void hold_cache_entry(const fs::path& folder);

/// Fills `folder` once, however many processes want it. Environments hold their own path and cannot be built
/// elsewhere and renamed, so a marker written last tells a whole one from one that was cut short.
std::optional<Unavailable> ensure_cache_entry(const fs::path& folder, const auto& fill) {
  const fs::path marker = folder / cache_marker;
  hold_cache_entry(folder);
  if (fs::exists(marker)) return std::nullopt;
  FileLock building(folder.string() + ".lock");
  building.lock();
  if (fs::exists(marker)) return std::nullopt;
  remove_tree(folder);
  std::optional<Unavailable> refused = fill();
  if (refused) {
    remove_tree(folder);
  } else {
    write_file(marker, "");
  }
  return refused;
}

}  // namespace membisect
