#include "harness/util/cache_entry.hpp"

#include <fmt/format.h>

#include <map>
#include <mutex>

#include "harness/util/digest.hpp"
#include "harness/util/ownership.hpp"

namespace membisect {
namespace {

/// Holds the name of its folder, so that it proves nothing in a copy that the user made.
constexpr const char* owner_file = ".membisect-owner";
constexpr std::string_view reserved_prefix = "membisect-";

fs::path lock_file_of(const fs::path& folder) { return folder.string() + ".lock"; }

bool has_owner_file(const fs::path& folder) {
  return is_real_folder(folder) && try_read_file(folder / owner_file) == folder.filename().string();
}

/// A digest, also after a plugin's name, or a name that says whose it is.
bool is_reserved(const fs::path& folder) {
  const std::string name = folder.filename();
  for (const std::string_view plugin : {"recorder-", "replayer-"}) {
    if (name.starts_with(plugin)) return is_hex_name(name.substr(plugin.size()), 32);
  }
  return is_hex_name(name, 32) || is_hex_name(name, 16) || name.starts_with("membisect-compiler") ||
         (name.starts_with(reserved_prefix) && folder.parent_path().filename() == "pythons");
}

/// The entries that earlier releases built under names that a user could choose too.
bool has_plain_name(const fs::path& folder) {
  const std::string name = folder.filename();
  return name == "compiler" || (folder.parent_path().filename() == "pythons" && name.starts_with('3') &&
                                name.find_first_not_of("0123456789.abrct") == std::string::npos);
}

/// Earlier releases gave a layer no owner file.
bool is_old_layer(const fs::path& folder) {
  return folder.parent_path().filename() == "layers" && is_hex_name(folder.filename().string(), 32) &&
         is_real_folder(folder / "answers") && is_real_file(use_file_of(folder));
}

fs::path with_reserved_name(const fs::path& folder) {
  if (is_reserved(folder)) return folder;
  return folder.parent_path() / (std::string(reserved_prefix) + folder.filename().string());
}

bool is_foreign(const fs::path& folder) {
  // Asked again last, since another process may have just removed its own.
  return is_taken(folder) && !is_own_entry(folder) && is_taken(folder);
}

[[noreturn]] void refuse_foreign(const fs::path& folder) {
  throw UsageError(
      fmt::format("the cache needs the name {}, and membisect did not make what is there; move that away, or "
                  "choose another folder with MEMBISECT_CACHE or the runner's 'cache'",
                  folder.string()));
}

}  // namespace

bool is_own_entry(const fs::path& folder) {
  if (!is_real_folder(folder)) return false;
  if (has_owner_file(folder) || is_old_layer(folder)) return true;
  const bool is_whole = is_real_file(folder / cache_marker);
  if (!is_reserved(folder)) return is_whole && has_plain_name(folder);
  // Installers want to make the folder themselves, so the proof of one that was cut short lies beside it.
  return is_whole || (is_real_file(lock_file_of(folder)) && is_real_file(use_file_of(folder)));
}

fs::path place_for_entry(const fs::path& plain) {
  return is_cached(plain) ? plain : with_reserved_name(plain);
}

void hold_cache_entry(const fs::path& folder) {
  static std::mutex guard;
  static std::map<fs::path, FileLock> held;
  const std::lock_guard alone(guard);
  fs::create_directories(folder.parent_path());
  held.try_emplace(folder, use_file_of(folder)).first->second.share();
  std::error_code not_ours;
  fs::last_write_time(use_file_of(folder), fs::file_time_type::clock::now(), not_ours);
}

Expected<void> ensure_cache_entry(const fs::path& folder, const std::function<Expected<void>()>& fill) {
  // A link to a whole entry that the user moved to another disk is used, and never removed.
  if (!is_cached(folder) && is_foreign(folder)) refuse_foreign(folder);
  hold_cache_entry(folder);
  if (is_cached(folder)) return {};
  FileLock building(lock_file_of(folder));
  building.lock();
  if (is_cached(folder)) return {};
  remove_tree(folder);
  Expected<void> filled = fill();
  if (!filled) {
    remove_tree(folder);
  } else {
    write_file(folder / cache_marker, "");
  }
  return filled;
}

fs::path hold_growing_entry(const fs::path& wanted) {
  fs::path folder = is_foreign(wanted) ? with_reserved_name(wanted) : wanted;
  if (is_foreign(folder)) refuse_foreign(folder);
  hold_cache_entry(folder);
  if (is_taken(folder)) return folder;
  // Renamed into place, so that nobody sees it without its owner file.
  const fs::path draft = folder.parent_path() / (".membisect-" + random_name());
  fs::create_directory(draft);
  write_file(draft / owner_file, folder.filename().string());
  std::error_code another_was_first;
  fs::rename(draft, folder, another_was_first);
  remove_tree(draft);
  return folder;
}

bool remove_cache_entry(const fs::path& folder) {
  // The lock's file stays: one who had opened it would otherwise lock a file that nobody else can see.
  FileLock use(use_file_of(folder));
  if (!use.try_lock()) return false;
  if (!is_own_entry(folder)) return !is_taken(folder);
  if (is_cached(folder) && has_plain_name(folder)) {
    // Its marker is its only proof and must go last, so it first leaves the name by which it is found.
    const fs::path renamed = with_reserved_name(folder).string() + "-" + random_name();
    fs::rename(folder, renamed);
    remove_own_folder(renamed, cache_marker);
    return true;
  }
  // The marker first, so that what a kill leaves behind is built again. The lock's file is its proof then.
  if (is_cached(folder)) append_to_file(lock_file_of(folder), "");
  fs::remove(folder / cache_marker);
  remove_own_folder(folder, has_owner_file(folder) ? owner_file : "answers");
  return true;
}

}  // namespace membisect
