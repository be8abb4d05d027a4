#include "harness/execution/trial/lasting_files.hpp"

#include <fmt/format.h>
#include <fnmatch.h>
#include <unistd.h>

#include <functional>

#include "harness/execution/trial/download_caches.hpp"
#include "harness/execution/trial/trial_view.hpp"
#include "harness/injected/probe/files/view.hpp"
#include "model/text.hpp"
#include "model/version.hpp"

namespace membisect {
namespace {

struct Written {
  fs::path file;  // in the scratch folder
  fs::path place;
  fs::file_type type;
};

using Visit = std::function<bool(const Written&)>;

/// `visit` says whether to look inside a folder.
void walk(const fs::path& file, const fs::path& place, const Visit& visit) {
  std::error_code error;
  const fs::file_type type = fs::symlink_status(file, error).type();
  const bool is_link = type == fs::file_type::symlink && fs::read_symlink(file, error) != removal_mark;
  if (!is_link && type != fs::file_type::regular && type != fs::file_type::directory) return;
  if (!visit({file, place, type}) || type != fs::file_type::directory) return;
  // In order, so that a repository's blobs are there before the links to them.
  const std::set<fs::path> children(fs::directory_iterator(file, error), {});
  for (const fs::path& child : children) walk(child, place / child.filename(), visit);
}

void for_each_written(const TrialPlan& plan, const fs::path& place, const Visit& visit) {
  for (const fs::path& tree : {plan.scratch / overlaid_tree, plan.scratch / copied_trees / trial_layer}) {
    // Never through a link that the trial made, which leads to real files.
    const fs::path top = resolved(tree) / place.relative_path();
    if (resolved(top.parent_path()) == top.parent_path()) walk(top, place, visit);
  }
}

enum class Existing : std::uint8_t { stays, is_replaced };

/// It appears whole or not at all.
std::error_code put_in_place(const Written& written, Existing existing) {
  const fs::path draft = written.place.parent_path() / fmt::format(".membisect-{}", getpid());
  std::error_code error;
  fs::create_directories(draft.parent_path(), error);
  fs::create_hard_link(written.file, existing == Existing::stays ? written.place : draft, error);
  if (existing == Existing::stays && (!error || error == std::errc::file_exists)) return error;
  if (error) fs::copy(written.file, draft, fs::copy_options::copy_symlinks, error);
  if (!error && existing == Existing::stays && fs::exists(fs::symlink_status(written.place)))
    error = std::make_error_code(std::errc::file_exists);
  if (!error) fs::rename(draft, written.place, error);
  std::error_code is_gone;
  if (error) fs::remove(draft, is_gone);
  return error;
}

/// What the datasets library computes differs between its releases, so each trial must do that itself.
bool is_download(const Written& written) {
  const std::string name = written.place.filename();
  if (written.type == fs::file_type::directory && name != "downloads" &&
      fs::exists(written.file / "dataset_info.json") && !contains(written.place.string(), "s--"))
    return false;
  if (contains(written.place.parent_path().string(), "/snapshots/")) return true;
  const auto has_ending = [&](const char* ending) { return name.ends_with(ending); };
  return std::ranges::none_of(std::array{".lock", ".locks", ".incomplete", ".partial"}, has_ending) &&
         !name.starts_with("tmp") && !(name.starts_with("cache-") && name.ends_with(".arrow"));
}

}  // namespace

void keep_new_paths(const TrialPlan& plan) {
  for (const fs::path& path : kept_paths_of(plan)) {
    for_each_written(plan, path, [](const Written& written) {
      std::error_code error;
      if (written.type == fs::file_type::directory) {
        fs::create_directories(written.place, error);
      } else {
        error = put_in_place(written, Existing::is_replaced);
      }
      if (error) {
        throw Failure(fmt::format("cannot keep {} ({}); mend that, or give --keep-writes another path",
                                  written.place.string(), error.message()));
      }
      return true;
    });
  }
}

void keep_bytecode(const TrialPlan& plan) {
  std::vector<fs::path> folders = cached_folders_of(plan);
  const std::size_t cached = folders.size();
  // The Pythons that uv installs come without it.
  folders.push_back(resolved(plan.built.python).parent_path().parent_path() / "lib" /
                    ("python" + major_minor(plan.environment.python_version)));
  for (std::size_t at = 0; at < folders.size(); ++at) {
    for_each_written(plan, folders[at], [&](const Written& written) {
      if (written.type == fs::file_type::regular && written.place.extension() == ".pyc")
        std::ignore = put_in_place(written, at < cached ? Existing::is_replaced : Existing::stays);
      return at < cached || written.place.filename() != "site-packages";
    });
  }
}

Bytes keep_downloads(const TrialPlan& plan, const EnvVars& variables, bool has_broken_off) {
  Bytes added = 0;
  for (const DownloadCache& cache : download_caches(variables, plan.workload.folder)) {
    for_each_written(plan, cache.folder, [&](const Written& written) {
      if (written.place == cache.folder) return true;
      const std::string name = written.place.filename();
      // Hugging Face's client gives a file its name only when it is whole.
      const bool is_wanted =
          fnmatch(cache.pattern.c_str(), name.c_str(), 0) == 0 && (!has_broken_off || contains(name, "s--"));
      if ((written.place.parent_path() == cache.folder && !is_wanted) || !is_download(written)) return false;
      if (written.type == fs::file_type::directory) return true;
      const bool is_added = !put_in_place(written, Existing::stays);
      if (is_added && written.type == fs::file_type::regular)
        added += static_cast<Bytes>(fs::file_size(written.file));
      return false;
    });
  }
  return added;
}

}  // namespace membisect
