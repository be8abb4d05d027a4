#include "cli/output_folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "harness/util/digest.hpp"
#include "harness/util/ownership.hpp"
#include "model/errors.hpp"
#include "model/text.hpp"
#include "reports/bundle/own_files.hpp"

namespace membisect {
namespace {

constexpr const char* record_name = ".membisect-files";
constexpr std::string_view record_header = "membisect-files 1\n";

/// From names to digests. While a file is being replaced it has two.
using OutputRecord = std::multimap<std::string, std::string>;

/// By spelling, so that "../NAME.zip" lies beside a folder that is a link.
fs::path place_in(const fs::path& folder, const std::string& name) {
  return (output_path(folder) / name).lexically_normal();
}

/// Nothing when another file has the record's name.
std::optional<OutputRecord> record_in(const fs::path& folder) {
  const fs::path file = folder / record_name;
  OutputRecord record;
  if (!is_taken(file)) return record;
  const std::string text = is_real_file(file) ? try_read_file(file).value_or("") : "";
  if (!text.starts_with(record_header)) return std::nullopt;
  for (const std::string_view line : split(std::string_view(text).substr(record_header.size()), '\n')) {
    if (const std::size_t space = line.find(' '); space != std::string_view::npos)
      record.emplace(line.substr(space + 1), line.substr(0, space));
  }
  return record;
}

void save_record(const fs::path& folder, const OutputRecord& record) {
  std::string text(record_header);
  for (const auto& [name, sum] : record) text += fmt::format("{} {}\n", sum, name);
  write_file(folder / record_name, text);
}

bool is_recognised_output(const fs::path& file) {
  if (file.extension() == ".zip") return bundle_in_zip(file).has_value();
  const auto content = try_read_file(file);
  if (!content) return false;
  const std::string name = file.filename();
  // A bundle's zip file has each file as it was written, so it shows any edit.
  if (const fs::path zip = file.parent_path().string() + ".zip"; is_real_file(zip)) {
    if (const auto packed = bundle_in_zip(zip); packed && packed->contains(name))
      return packed->at(name) == *content;
  }
  const fs::path result = file.parent_path() / "result.json";
  return is_own_report(name, *content) ||
         (is_real_file(result) && belongs_to_bundle(name, *content, try_read_file(result).value_or("")));
}

bool is_own_output(const fs::path& file, const std::string& name, const OutputRecord& record) {
  if (!is_real_file(file)) return false;
  const auto [first, last] = record.equal_range(name);
  if (first == last) return is_recognised_output(file);
  const auto content = try_read_file(file);
  return content &&
         std::any_of(first, last, [sum = digest(*content)](const auto& line) { return line.second == sum; });
}

bool holds_already(const fs::path& file, const std::string& content) {
  std::error_code no_file;
  return fs::file_size(file, no_file) == content.size() && try_read_file(file) == content;
}

std::optional<std::string> obstacle_to_folder(const fs::path& folder) {
  fs::path nearest = output_path(folder);
  while (!is_taken(nearest)) nearest = nearest.parent_path();
  std::error_code unreadable;
  if (!fs::is_directory(nearest, unreadable)) return nearest.string() + " is a file, and no folder";
  if (access(nearest.c_str(), W_OK | X_OK) != 0) return "cannot write into " + nearest.string();
  return std::nullopt;
}

std::optional<std::string> obstacle_in(const fs::path& folder, const FileNames& names,
                                       const StringMap& known) {
  if (auto obstacle = obstacle_to_folder(folder)) return obstacle;
  const auto record = record_in(folder);
  if (!record) return (folder / record_name).string() + " is no record that this membisect can read";
  for (const std::string& name : names) {
    for (fs::path above = fs::path(name).parent_path(); !above.empty() && above != "..";
         above = above.parent_path()) {
      if (is_taken(folder / above) && !is_real_folder(folder / above))
        return (folder / above).string() + " is a link or a file, where a folder is to be";
    }
    const fs::path file = place_in(folder, name);
    if (!is_taken(file) || is_own_output(file, name, *record)) continue;
    if (known.contains(name) && holds_already(file, known.at(name))) continue;
    return fmt::format("the output would replace {}, which {}", file.string(),
                       fs::is_symlink(file)     ? "is a link"
                       : record->contains(name) ? "has changed since membisect wrote it"
                                                : "membisect did not write as it is");
  }
  return std::nullopt;
}

/// Shards of a matrix may share a folder. Where folders cannot be locked, as on NFS, they do without.
Descriptor lock_output(const fs::path& folder) {
  Descriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  flock(lock.number(), LOCK_EX);
  return lock;
}

void refuse_output(const std::optional<std::string>& obstacle) {
  if (obstacle) throw UsageError(*obstacle + "; move that away, or name another folder with --out");
}

/// Whether the way to that name passes no link.
bool lies_in(const fs::path& folder, const std::string& name) {
  const fs::path above = fs::path(name).parent_path();
  return above.empty() || fs::weakly_canonical(folder / above) == fs::canonical(folder) / above;
}

}  // namespace

fs::path output_path(const fs::path& folder) {
  return (fs::absolute(folder) / "").lexically_normal().parent_path();
}

std::optional<std::string> obstacle_to_output(const fs::path& folder, const FileNames& names,
                                              const StringMap& known) {
  const Descriptor lock = lock_output(output_path(folder));
  return obstacle_in(output_path(folder), names, known);
}

void check_output(const fs::path& folder, const FileNames& names, const StringMap& known) {
  refuse_output(obstacle_to_output(folder, names, known));
}

void write_output(const fs::path& folder, const StringMap& files, const FileNames& outdated) {
  const fs::path top = output_path(folder);
  refuse_output(obstacle_to_folder(top));
  fs::create_directories(top);
  const Descriptor lock = lock_output(top);
  FileNames names;
  for (const auto& [name, content] : files) names.insert(name);
  refuse_output(obstacle_in(top, names, files));

  // Both contents of each file are on record first, so that a kill leaves none that seems to be the user's.
  const OutputRecord before = record_in(top).value();
  OutputRecord meanwhile = before;
  OutputRecord after = before;
  names.insert(outdated.begin(), outdated.end());
  std::erase_if(names, [&](const std::string& name) {
    const fs::path file = place_in(top, name);
    if (!files.contains(name) && !lies_in(top, name)) return true;
    if (is_taken(file) && !is_own_output(file, name, before)) return true;
    if (const auto content = try_read_file(file)) meanwhile.emplace(name, digest(*content));
    after.erase(name);
    if (files.contains(name)) meanwhile.insert(*after.emplace(name, digest(files.at(name))));
    return false;
  });
  save_record(top, meanwhile);
  for (const std::string& name : names) {
    const fs::path file = place_in(top, name);
    if (files.contains(name)) {
      fs::create_directories(file.parent_path());
      write_file(file, files.at(name));
    } else if (fs::remove(file) && file.parent_path() != top) {
      rmdir(file.parent_path().c_str());  // only if that has emptied it
    }
  }
  save_record(top, after);
}

StringMap files_of_output(const fs::path& folder) {
  StringMap files;
  for (const fs::path& file : children_of(folder)) {
    if (is_real_file(file) && file.filename() != record_name) files[file.filename()] = read_file(file);
  }
  return files;
}

}  // namespace membisect
