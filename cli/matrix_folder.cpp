#include "cli/matrix_folder.hpp"

#include <fmt/format.h>

#include "bisect/matrix/cell_report.hpp"
#include "harness/system/digest.hpp"
#include "model/errors.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

constexpr const char* nights_file = "nights.json";
constexpr std::string_view issue_prefix = "membisect-";

fs::path zip_of(const fs::path& bundle) { return bundle.string() + ".zip"; }

/// It appears whole or not at all.
void copy_bundle(const fs::path& from, const fs::path& to) {
  const fs::path partial = to.parent_path() / ("." + random_name());
  fs::create_directories(to.parent_path());
  fs::copy(from, partial, fs::copy_options::recursive | fs::copy_options::skip_symlinks);
  if (fs::is_regular_file(fs::symlink_status(zip_of(from))))
    write_file(zip_of(to), read_file(zip_of(from)).value_or(""));
  std::error_code another_was_first;
  fs::rename(partial, to, another_was_first);
  remove_tree(partial);
}

void write_bundles(const fs::path& folder, const CellReports& cells, History& history) {
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder / "issues", absent)) {
    if (entry.path().filename().string().starts_with(issue_prefix)) fs::remove(entry.path());
  }
  for (const CellReport& cell : cells) {
    const fs::path bundle = folder / "bundles" / cell.id;
    remove_tree(bundle);
    fs::remove(zip_of(bundle), absent);
    if (cell.bundle.empty()) continue;
    copy_bundle(history.bundle_of(*bisected_night(cell)), bundle);
    const fs::path issue =
        folder / "issues" / fmt::format("{}{}.md", issue_prefix, digest(issue_subject(cell)).substr(0, 10));
    if (const auto text = read_file(bundle / "ISSUE.md"); text && !fs::exists(issue)) {
      fs::create_directories(issue.parent_path());
      write_file(issue, *text);
    }
  }
}

std::set<fs::path> nights_files_at(const std::vector<std::string>& paths) {
  std::set<fs::path> files;
  for (const std::string& path : paths) {
    if (!fs::exists(path)) throw UsageError(fmt::format("--merge: there is no {}; check the path", path));
    if (!fs::is_directory(path)) {
      files.insert(path);
      continue;
    }
    for (const auto& entry : fs::recursive_directory_iterator(path)) {
      if (entry.path().filename() == nights_file) files.insert(entry.path());
    }
  }
  return files;
}

}  // namespace

fs::path make_report_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error) return folder.has_filename() ? folder : folder.parent_path();
  throw UsageError(fmt::format("cannot create {} ({}); choose another folder with --out", folder.string(),
                               error.message()));
}

void write_report(const fs::path& folder, const CellReports& cells, History& history) {
  write_bundles(folder, cells, history);
  write_file(folder / "report.json", matrix_document(cells, folder));
  write_file(folder / "junit.xml", matrix_junit(cells));
  write_file(folder / "summary.md", matrix_summary(cells));
  write_file(folder / "report.html", matrix_page(cells));
}

void write_nights(const fs::path& folder, const CellReports& cells, const std::set<std::string>& ids,
                  History& history) {
  std::vector<NightRecord> records;
  for (const CellReport& cell : cells) {
    for (const Night& night : cell.nights) {
      if (!ids.contains(night.id)) continue;
      records.push_back({cell.track, night, history.lock_of(night),
                         history.bisect_of(night).value_or(StoredResult{}).document,
                         &night == bisected_night(cell) && !cell.bundle.empty() ? cell.id : ""});
    }
  }
  write_file(folder / nights_file, nights_file_of(records));
}

std::vector<Track> merge_nights(const std::vector<std::string>& paths, History& history, Progress& progress) {
  std::vector<NightRecord> records;
  const std::set<fs::path> files = nights_files_at(paths);
  for (const fs::path& file : files) {
    for (NightRecord& record : records_in(read_text_file(file).value_or(""), file)) {
      if (!record.bundle.empty()) record.bundle = file.parent_path() / "bundles" / record.bundle;
      records.push_back(std::move(record));
    }
  }
  std::vector<Track> tracks;
  for (NightRecord& record : records) {
    tracks.push_back(record.track);
    if (record.bisect_document.empty()) continue;
    const fs::path kept = history.bundle_of(record.night);
    if (fs::is_directory(record.bundle) && !fs::exists(kept)) copy_bundle(record.bundle, kept);
    record.bisect_document = with_bundle_moved(record.bisect_document, fs::exists(kept) ? kept : "");
  }
  const int added = history.add(records);
  progress.note(fmt::format("{} in {}, of which {} new", counted(std::ssize(records), "night"),
                            counted(std::ssize(files), "file"), added));
  return tracks;
}

}  // namespace membisect
