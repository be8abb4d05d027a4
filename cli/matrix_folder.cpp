#include "cli/matrix_folder.hpp"

#include <fmt/format.h>

#include "bisect/matrix/cell_report.hpp"
#include "cli/output_folder.hpp"
#include "harness/util/digest.hpp"
#include "harness/util/ownership.hpp"
#include "harness/util/text/text_file.hpp"
#include "model/errors.hpp"
#include "model/text.hpp"
#include "reports/bundle/bundle.hpp"

namespace membisect {
namespace {

constexpr const char* nights_file = "nights.json";
constexpr std::string_view issue_prefix = "membisect-";
constexpr std::size_t issue_key_length = 10;

fs::path zip_of(const fs::path& bundle) { return bundle.string() + ".zip"; }

/// It appears whole or not at all.
void copy_bundle(const fs::path& from, const fs::path& to) {
  const fs::path partial = to.parent_path() / ("." + random_name());
  fs::create_directories(to.parent_path());
  fs::copy(from, partial, fs::copy_options::recursive | fs::copy_options::skip_symlinks);
  if (is_real_file(zip_of(from)) && !is_taken(zip_of(to))) write_file(zip_of(to), read_file(zip_of(from)));
  std::error_code another_was_first;
  fs::rename(partial, to, another_was_first);
  remove_tree(partial);
}

FileNames issues_in(const fs::path& folder) {
  FileNames names;
  for (const fs::path& file : children_of(folder / "issues")) {
    const std::string stem = file.stem();
    if (file.extension() == ".md" && stem.starts_with(issue_prefix) &&
        is_hex_name(stem.substr(issue_prefix.size()), issue_key_length))
      names.insert("issues/" + file.filename().string());
  }
  return names;
}

/// The cell's zip file, and all in the folder of its bundle.
FileNames names_of_cell(const fs::path& folder, const std::string& id) {
  const fs::path bundle = fs::path("bundles") / id;
  FileNames names{zip_of(bundle)};
  for (const fs::path& file : children_of(folder / bundle)) names.insert(bundle / file.filename());
  return names;
}

void add_bundle(StringMap& files, const CellReport& cell, MatrixStore& history) {
  const fs::path kept = history.bundle_of(*bisected_night(cell));
  const fs::path bundle = fs::path("bundles") / cell.id;
  for (const auto& [name, content] : files_of_output(kept)) {
    files[bundle / name] = content;
    if (name != "ISSUE.md") continue;
    const std::string key = digest(issue_subject(cell)).substr(0, issue_key_length);
    files.emplace(fmt::format("issues/{}{}.md", issue_prefix, key), content);
  }
  if (is_real_file(zip_of(kept))) files[zip_of(bundle)] = read_file(zip_of(kept));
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

fs::path checked_report_folder(const fs::path& folder, const std::vector<Cell>& cells) {
  FileNames names = issues_in(folder);
  names.insert({"report.json", "junit.xml", "summary.md", "report.html"});
  for (const Cell& cell : cells) {
    for (const std::string& name : names_of_cell(folder, cell.id)) {
      const fs::path path = name;
      if (path.parent_path() == "bundles" || is_bundle_file(path.filename())) names.insert(name);
    }
    // These two stand for the folders that may be needed.
    names.insert({"bundles/" + cell.id + "/ISSUE.md", fmt::format("issues/{}KEY.md", issue_prefix)});
  }
  check_output(folder, names);
  return folder.has_filename() ? folder : folder.parent_path();
}

void remove_nights(const fs::path& folder) {
  check_output(folder, {nights_file});
  write_output(folder, {}, {nights_file});
}

void write_report(const fs::path& folder, const CellReports& cells, MatrixStore& history) {
  StringMap files{{"report.json", matrix_document(cells, folder)},
                  {"junit.xml", matrix_junit(cells)},
                  {"summary.md", matrix_summary(cells)},
                  {"report.html", matrix_page(cells)}};
  FileNames outdated = issues_in(folder);
  for (const CellReport& cell : cells) {
    outdated.merge(names_of_cell(folder, cell.id));
    if (!cell.bundle.empty()) add_bundle(files, cell, history);
  }
  write_output(folder, files, outdated);
}

void write_nights(const fs::path& folder, const CellReports& cells, const std::set<std::string>& ids,
                  MatrixStore& history) {
  std::vector<CellRunRecord> records;
  for (const CellReport& cell : cells) {
    for (const CellRun& cell_run : cell.cell_runs) {
      if (!ids.contains(cell_run.id)) continue;
      records.push_back({cell.cell_key, cell_run, history.environment_of(cell_run),
                         history.bisect_of(cell_run).value_or(StoredResult{}).document,
                         &cell_run == bisected_night(cell) && !cell.bundle.empty() ? cell.id : ""});
    }
  }
  write_output(folder, {{nights_file, nights_file_of(records)}});
}

std::vector<CellKey> merge_nights(const std::vector<std::string>& paths, MatrixStore& history,
                                  Progress& progress) {
  std::vector<CellRunRecord> records;
  const std::set<fs::path> files = nights_files_at(paths);
  for (const fs::path& file : files) {
    for (CellRunRecord& record : records_in(read_users_text(file), file)) {
      if (!record.bundle.empty()) record.bundle = file.parent_path() / "bundles" / record.bundle;
      records.push_back(std::move(record));
    }
  }
  std::vector<CellKey> cell_keys;
  for (CellRunRecord& record : records) {
    cell_keys.push_back(record.cell_key);
    if (record.bisect_document.empty()) continue;
    const fs::path kept = history.bundle_of(record.cell_run);
    if (fs::is_directory(record.bundle) && !is_taken(kept)) copy_bundle(record.bundle, kept);
    record.bisect_document = with_bundle_moved(record.bisect_document, fs::exists(kept) ? kept : "");
  }
  const int added = history.add(records);
  progress.note(fmt::format("{} in {}, of which {} new", counted(std::ssize(records), "night"),
                            counted(std::ssize(files), "file"), added));
  return cell_keys;
}

}  // namespace membisect
