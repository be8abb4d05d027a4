#pragma once

#include <optional>

#include "harness/system/files.hpp"
#include "model/errors.hpp"

namespace membisect {

constexpr const char* cache_marker = ".membisect-complete";

inline bool is_cached(const fs::path& folder) { return fs::exists(folder / cache_marker); }

/// Fills `folder` once, however many processes want it. Environments hold their own path and cannot be built
/// elsewhere and renamed, so a marker written last tells a whole one from one that was cut short.
std::optional<Unavailable> ensure_cache_entry(const fs::path& folder, const auto& fill) {
  const fs::path marker = folder / cache_marker;
  if (fs::exists(marker)) return std::nullopt;
  fs::create_directories(folder.parent_path());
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
