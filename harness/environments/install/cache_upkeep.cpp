#include "harness/environments/install/cache_upkeep.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "harness/environments/install/built_points.hpp"
#include "harness/environments/install/installed.hpp"
#include "harness/util/cache_entry.hpp"
#include "harness/util/installation.hpp"
#include "harness/util/interrupt.hpp"
#include "harness/util/ownership.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

constexpr Bytes default_cache_limit = 50 * gib;
constexpr Bytes block = 512;
constexpr const char* count_file = ".membisect-count";

// The folders that hold entries. Runtimes and jobs are not among them: a job in a queue needs its own, and
// has no process that could hold them.
constexpr std::array<std::pair<const char*, const char*>, 7> entry_kinds{{{"envs", "venv"},
                                                                          {"conda", "conda"},
                                                                          {"pythons", "python"},
                                                                          {"companions", "libtorch"},
                                                                          {"repositories", "clone"},
                                                                          {"images", "image"},
                                                                          {"layers", "layer"}}};

/// The disk that entries take, where files are hard links to each other and into the installers' caches.
class DiskLedger {
 public:
  void add(CacheEntry& entry) {
    Links& links = links_[entry.folder];
    walk(entry.folder, links);
    for (const auto& [id, count] : links) {
      File& file = files_.at(id);
      entry.bytes += file.bytes;
      entry.own_bytes += count >= file.links ? file.bytes : 0;
      total_ += file.entries++ == 0 ? file.bytes : 0;
    }
  }

  void take_out(const CacheEntry& entry, Pruning& pruning) {
    for (const auto& [id, count] : links_.at(entry.folder)) {
      File& file = files_.at(id);
      file.links -= std::min(count, file.links);
      if (--file.entries > 0) continue;
      total_ -= file.bytes;
      (file.links == 0 ? pruning.freed : pruning.left_in_downloads) += file.bytes;
    }
  }

  [[nodiscard]] Bytes total() const { return total_; }

 private:
  using FileId = std::pair<dev_t, ino_t>;
  using Links = std::map<FileId, nlink_t>;

  struct File {
    Bytes bytes = 0;
    nlink_t links = 0;
    int entries = 0;
  };

  void walk(const fs::path& path, Links& links) {
    struct stat status {};
    if (lstat(path.c_str(), &status) != 0) return;
    const bool is_folder = S_ISDIR(status.st_mode);
    const FileId id(status.st_dev, status.st_ino);
    files_.try_emplace(id, status.st_blocks * block, is_folder ? 1 : status.st_nlink);
    ++links[id];
    if (!is_folder) return;
    throw_if_interrupted();
    for (const fs::path& child : children_of(path)) walk(child, links);
  }

  std::map<FileId, File> files_;
  std::map<fs::path, Links> links_;
  Bytes total_ = 0;
};

/// "python 3.12, torch 2.5.1, numpy 2.2.6 and 14 more".
std::string packages_in(const fs::path& prefix) {
  std::vector<std::string> named;
  StringMap versions;
  for (const fs::path& library : children_of(prefix / "lib")) {
    const std::string name = library.filename();
    if (!name.starts_with("python3.") || fs::is_symlink(library)) continue;
    named = {"python " + name.substr(name.find('3'))};
    for (const fs::path& metadata : children_of(library / "site-packages")) {
      const std::string stem = metadata.stem();
      const auto parts = split(stem, '-');
      if (metadata.extension().string().ends_with("-info") && parts.size() > 1)
        versions[package_factor(parts[0])] = parts[1];
    }
  }
  versions.erase("setuptools");
  for (const char* factor : {"torch", "transformers", "accelerate", "numpy"}) {
    if (const auto found = versions.extract(factor)) named.push_back(found.key() + " " + found.mapped());
  }
  while (!versions.empty() && (named.size() < 4 || versions.size() == 1)) {
    const auto first = versions.extract(versions.begin());
    named.push_back(first.key() + " " + first.mapped());
  }
  return join(named) + (versions.empty() ? "" : fmt::format(" and {} more", versions.size()));
}

Seconds idle_time_of(const fs::path& folder) {
  for (const fs::path& measured : {use_file_of(folder), folder}) {
    std::error_code absent;
    const auto time = fs::last_write_time(measured, absent);
    if (!absent) return std::chrono::duration<Seconds>(fs::file_time_type::clock::now() - time).count();
  }
  return 0;
}

std::vector<CacheEntry> entries_in(const fs::path& cache) {
  std::vector<CacheEntry> entries;
  const auto add = [&](const fs::path& folder, const char* kind) {
    if (is_own_entry(folder))
      entries.push_back({.folder = folder, .kind = kind, .idle = idle_time_of(folder)});
  };
  for (const auto& [parent, kind] : entry_kinds) {
    for (const fs::path& folder : children_of(cache / parent)) add(folder, kind);
  }
  for (const fs::path& folder : children_of(cache)) {
    const std::string name = folder.filename();
    for (const char* single : {"compiler", "bytecode"}) {
      if (name == single || name.starts_with(fmt::format("membisect-{}", single))) add(folder, single);
    }
  }
  std::ranges::stable_sort(entries, std::greater(), &CacheEntry::idle);
  return entries;
}

bool is_held(const CacheEntry& entry) {
  const fs::path use = use_file_of(entry.folder);
  return fs::exists(use) && !FileLock(use).try_lock();
}

CacheContents survey_with(DiskLedger& ledger, const fs::path& cache) {
  CacheContents contents{.folder = cache, .entries = entries_in(cache), .limit = cache_limit()};
  for (CacheEntry& entry : contents.entries) {
    ledger.add(entry);
    entry.contents = packages_in(entry.folder);
    entry.is_in_use = is_held(entry);
  }
  contents.bytes = ledger.total();
  contents.free = static_cast<Bytes>(fs::space(cache).available);
  return contents;
}

bool remove_unless_held(const fs::path& folder, const fs::path& cache) {
  if (!remove_cache_entry(folder)) return false;
  forget_built_point(folder.filename(), cache);
  return true;
}

/// Of its packages that uv has linked into one of the `others` too.
Bytes shared_with(const std::vector<fs::path>& others, const fs::path& venv) {
  Bytes bytes = 0;
  for (const fs::path& library : children_of(venv / "lib")) {
    for (const fs::path& package : children_of(library / "site-packages")) {
      const fs::path metadata = package.lexically_relative(venv) / "METADATA";
      const auto has_it = [&](const fs::path& other) {
        std::error_code absent;
        return fs::equivalent(venv / metadata, other / metadata, absent);
      };
      if (package.extension() != ".dist-info" || std::ranges::none_of(others, has_it)) continue;
      for (const std::string& file : recorded_files(package)) {
        struct stat status {};
        if (lstat((package.parent_path() / file).c_str(), &status) == 0 && status.st_nlink > 1)
          bytes += status.st_blocks * block;
      }
    }
  }
  return bytes;
}

std::optional<Bytes> remembered_size(const CacheEntry& entry) {
  return parse_size(try_read_file(entry.folder / cache_marker).value_or(""));
}

/// What it adds to the entries that are `counted`. A whole entry does not change, so its marker remembers
/// that.
Bytes added_size(CacheEntry entry, const std::vector<fs::path>& counted) {
  FileLock use(use_file_of(entry.folder));
  use.share();
  DiskLedger().add(entry);
  const Bytes added = std::max<Bytes>(0, entry.bytes - shared_with(counted, entry.folder));
  if (is_cached(entry.folder)) write_file(entry.folder / cache_marker, std::to_string(added));
  return added;
}

/// An exact count takes seconds, so its total is kept, with the whole entries that it covered.
void remember_count(const fs::path& cache, Bytes total, const std::vector<CacheEntry>& entries) {
  std::string text = std::to_string(total);
  for (const CacheEntry& entry : entries) {
    if (is_cached(entry.folder)) text += "\n" + entry.folder.lexically_relative(cache).string();
  }
  write_file(cache / count_file, text);
}

/// The last count, and what each other entry has added.
Bytes upper_bound_of(const fs::path& cache) {
  const std::string text = try_read_file(cache / count_file).value_or("");
  const auto lines = split(text, '\n');
  const auto total = lines.empty() ? std::nullopt : parse_size(lines[0]);
  Bytes bound = total.value_or(0);
  std::vector<fs::path> counted;
  std::vector<CacheEntry> unknown;
  for (const CacheEntry& entry : entries_in(cache)) {
    const bool is_in_total =
        total && std::ranges::count(lines, entry.folder.lexically_relative(cache).string()) > 0;
    if (const auto size = is_in_total ? 0 : remembered_size(entry)) {
      bound += *size;
      counted.push_back(entry.folder);
    } else {
      unknown.push_back(entry);
    }
  }
  for (const CacheEntry& entry : unknown) bound += added_size(entry, counted);
  return bound;
}

}  // namespace

std::optional<Bytes> cache_limit() {
  const std::string text = environment_variable("MEMBISECT_CACHE_LIMIT");
  if (text.empty()) return default_cache_limit;
  const auto limit = parse_size_with_unit(text);
  if (!limit && text != "none")
    throw UsageError(fmt::format("MEMBISECT_CACHE_LIMIT: '{}' is no size; write it like 50G, or none", text));
  return limit;
}

CacheContents survey_cache(const fs::path& cache) {
  DiskLedger ledger;
  return survey_with(ledger, cache);
}

bool is_any_entry_held(const fs::path& cache) { return std::ranges::any_of(entries_in(cache), is_held); }

Pruning prune_cache(const fs::path& cache, const PruneRule& rule) {
  DiskLedger ledger;
  Pruning pruning{.is_dry_run = rule.is_dry_run};
  const std::vector<CacheEntry> entries = survey_with(ledger, cache).entries;
  for (const CacheEntry& entry : entries) {
    if ((rule.down_to && ledger.total() <= *rule.down_to) || entry.idle < rule.unused) break;
    if (rule.is_dry_run ? entry.is_in_use : !remove_unless_held(entry.folder, cache)) {
      pruning.in_use.push_back(entry);
    } else {
      ledger.take_out(entry, pruning);
      pruning.removed.push_back(entry);
    }
  }
  if (!rule.is_dry_run) remember_count(cache, ledger.total(), entries);
  return pruning;
}

void enforce_cache_limit(const fs::path& cache, Progress& progress) {
  const auto limit = cache_limit();
  if (!limit) return;
  if (upper_bound_of(cache) <= *limit) return;
  // With room to spare, or every build would be followed by another count.
  if (const Pruning pruning = prune_cache(cache, {.down_to = *limit - *limit / 10});
      !pruning.removed.empty()) {
    progress.note(fmt::format("removed {} from the cache, to keep it within {} (MEMBISECT_CACHE_LIMIT)",
                              counted(std::ssize(pruning.removed), "folder"), format_size(*limit)));
  }
}

void hold_entry_around(const fs::path& path, const fs::path& cache) {
  for (const auto& [parent, kind] : entry_kinds) {
    if (!is_within(path, cache / parent)) continue;
    const fs::path folder = cache / parent / *path.lexically_relative(cache / parent).begin();
    if (is_own_entry(folder)) hold_cache_entry(folder);
  }
}

}  // namespace membisect
