#include "harness/execution/protocol/folder_sync.hpp"

#include <fmt/format.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "harness/execution/protocol/folder_copy.hpp"
#include "harness/util/ownership.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

using Entries = std::map<std::string, std::string>;  // from a path to its kind's letter and its details

constexpr const char* manifest_file = "manifest";

/// As much of a file's state as tar keeps, and then what tells two edits within a second apart.
std::string state_of(const fs::path& file) {
  struct stat status {};
  if (lstat(file.c_str(), &status) != 0) return "absent";
  return fmt::format("f{} {}.{}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

Entries entries_in(const std::string& manifest) {
  const auto fields = split(manifest, '\0');
  Entries entries;
  for (std::size_t at = 0; at + 1 < fields.size(); at += 2) entries.emplace(fields[at], fields[at + 1]);
  return entries;
}

bool has_arrived(const fs::path& file, const std::string& state) {
  return state_of(file).starts_with(state.substr(0, state.find('.') + 1));
}

/// Whether `home` holds a copy of a working folder, and nothing that was added or changed on this host.
bool is_untouched_copy(const fs::path& home) {
  std::vector<fs::path> copies = children_of(home);
  std::erase(copies, home / manifest_file);
  if (copies.size() != 1 || !is_real_folder(copies[0])) return false;
  const auto manifest = read_file_if_exists(home / manifest_file);
  if (!manifest) return true;  // its transfer was cut short, so nothing has run in it
  const Entries sent = entries_in(*manifest);
  std::error_code unreadable;
  for (fs::recursive_directory_iterator entry(copies[0], unreadable), end; !unreadable && entry != end;
       entry.increment(unreadable)) {
    const fs::path& path = entry->path();
    if (is_real_folder(path) || path.parent_path().filename() == "__pycache__") continue;
    const auto listed = sent.find(path.lexically_relative(copies[0]));
    if (listed == sent.end() || (is_real_file(path) && !has_arrived(path, listed->second))) return false;
  }
  return !unreadable;
}

}  // namespace

std::string manifest_of(const fs::path& folder, const std::vector<fs::path>& left_out,
                        const std::vector<std::string>& patterns) {
  Entries entries;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied), end;
       entry != end; ++entry) {
    const fs::path& path = entry->path();
    const std::string relative = path.lexically_relative(folder);
    const auto matches = [&](std::string pattern) {
      if (pattern.ends_with('/')) pattern.pop_back();
      return fnmatch(pattern.c_str(), contains(pattern, "/") ? relative.c_str() : path.filename().c_str(),
                     0) == 0;
    };
    if (std::ranges::count(left_out, path) > 0 || std::ranges::any_of(patterns, matches) ||
        is_tooling(path) || path.filename() == "__pycache__" || path.filename() == ".membisect") {
      entry.disable_recursion_pending();
    } else if (entry->is_symlink()) {
      const fs::path target = fs::read_symlink(path);
      const bool leads_inside = target.is_absolute() && is_within(target, folder);
      entries[relative] =
          "l" + (leads_inside ? target.lexically_relative(path.parent_path()) : target).string();
    } else if (entry->is_directory()) {
      entries[relative] = "d";
    } else if (entry->is_regular_file() && access(path.c_str(), R_OK) == 0) {
      entries[relative] =
          fmt::format("{} {}", state_of(path), static_cast<int>(entry->status().permissions()));
    }
  }
  std::string manifest;
  for (const auto& [path, state] : entries) manifest += path + '\0' + state + '\0';
  return manifest;
}

std::string complete_synced_folder(const fs::path& synced, const std::string& manifest) {
  const fs::path home = synced.parent_path();
  fs::create_directories(synced);
  fs::last_write_time(home, fs::file_time_type::clock::now());
  if (fs::exists(home / manifest_file)) return "";
  std::map<fs::path, Entries> earlier;
  for (const auto& other : fs::directory_iterator(home.parent_path()))
    earlier[other.path() / synced.filename()] =
        entries_in(read_file_if_exists(other.path() / manifest_file).value_or(""));
  std::string lacking;
  for (const auto& [path, state] : entries_in(manifest)) {
    const fs::path place = synced / path;
    std::error_code is_there;
    if (state[0] == 'd') fs::create_directories(place);
    if (state[0] == 'l') fs::create_symlink(state.substr(1), place, is_there);
    if (state[0] != 'f') continue;
    for (const auto& [other, entries] : earlier) {
      if (const auto same = entries.find(path); same != entries.end() && same->second == state)
        fs::create_hard_link(other / path, place, is_there);
    }
    if (!has_arrived(place, state)) lacking += "./" + path + '\0';
  }
  if (lacking.empty()) {
    write_file(home / manifest_file, manifest);
    for (const fs::path& other : stale_folders_in(home.parent_path())) {
      if (!is_untouched_copy(other)) continue;
      // First, so that what a kill leaves is not taken for whole.
      remove_tree(other / manifest_file);
      remove_tree(other);
    }
  }
  return lacking;
}

std::vector<fs::path> stale_folders_in(const fs::path& parent) {
  const auto limit = fs::file_time_type::clock::now() - std::chrono::days(7);
  std::vector<fs::path> folders = children_of(parent);
  std::erase_if(folders, [&](const fs::path& folder) {
    std::error_code gone;
    return !is_hex_name(folder.filename().string(), 16) || !is_real_folder(folder) ||
           fs::last_write_time(folder, gone) >= limit || gone;
  });
  return folders;
}

}  // namespace membisect
