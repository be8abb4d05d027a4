#pragma once

#include <functional>
#include <optional>

#include "harness/util/files.hpp"
#include "model/errors.hpp"

namespace membisect {

constexpr const char* cache_marker = ".membisect-complete";

inline bool is_cached(const fs::path& folder) {
  std::error_code unreadable;
  return fs::exists(folder / cache_marker, unreadable);
}

/// Locked by those who use the entry, and as old as its last use.
inline fs::path use_file_of(const fs::path& folder) { return folder.string() + ".use"; }

/// Whether membisect provably made the folder, whole or not. Only such a one is listed, counted or removed.
bool is_own_entry(const fs::path& folder);

/// For an entry whose name is no digest: `plain` if a whole one is there, else that name after "membisect-".
fs::path place_for_entry(const fs::path& plain);

/// Keeps the entry from being pruned until this process ends.
void hold_cache_entry(const fs::path& folder);

/// Fills `folder` once, however many processes want it. Environments hold their own path and cannot be built
/// elsewhere and renamed, so a marker written last tells a whole one from one that was cut short.
/// The folder is named by a digest or by `place_for_entry`. Throws UsageError when it is somebody else's.
Expected<void> ensure_cache_entry(const fs::path& folder, const std::function<Expected<void>()>& fill);

/// Makes and holds an entry that is never whole, such as bytecode. It gets another name if `wanted` is taken.
fs::path hold_growing_entry(const fs::path& wanted);

/// False when a process holds it.
bool remove_cache_entry(const fs::path& folder);

}  // namespace membisect
