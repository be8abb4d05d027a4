#include "cli/bundle_folder.hpp"

#include <fmt/format.h>

#include "cli/output_folder.hpp"
#include "harness/util/ownership.hpp"
#include "reports/bundle/bundle.hpp"

namespace membisect {
namespace {

std::string zip_name_for(const fs::path& folder) { return "../" + folder.filename().string() + ".zip"; }

/// Those in the folder that a new bundle replaces or removes.
FileNames bundle_names_in(const fs::path& folder) {
  FileNames names;
  for (const fs::path& file : children_of(folder)) {
    if (is_bundle_file(file.filename())) names.insert(file.filename());
  }
  return names;
}

StringMap recording_of(const Workload& workload) {
  if (workload.recording.empty()) return {};
  return {{fs::path(workload.recording).filename(), read_file(workload.recording)}};
}

/// `carried` is the recording, which a bundle has under the user's name for it.
FileNames names_for_bundle(const fs::path& folder, const StringMap& carried) {
  FileNames names = bundle_names_in(folder);
  names.insert(zip_name_for(folder));
  for (const auto& [name, content] : carried) names.insert(name);
  return names;
}

}  // namespace

void check_bundle_folder(const BundleOptions& arguments, const Workload& workload) {
  if (arguments.out.empty()) return;
  const fs::path folder = output_path(arguments.out);
  const StringMap carried = recording_of(workload);
  check_output(folder, names_for_bundle(folder, carried), carried);
}

fs::path bundle_folder(const BundleOptions& arguments, const Store& store, std::int64_t id,
                       const Workload& workload, Progress& progress) {
  constexpr int most_places = 100;
  const StringMap carried = recording_of(workload);
  const auto obstacle_at = [&](const fs::path& folder) {
    return obstacle_to_output(folder, names_for_bundle(folder, carried), carried);
  };
  const fs::path usual = store.folder() / "bundles" / std::to_string(id);
  fs::path wanted = arguments.out.empty() ? usual : output_path(arguments.out);
  const auto obstacle = obstacle_at(wanted);
  for (int place = 1; obstacle && place <= most_places; ++place) {
    fs::path other = place == 1 ? usual : fs::path(fmt::format("{}-{}", usual.string(), place));
    if (obstacle_at(other)) continue;
    if (!is_taken(other)) progress.note(fmt::format("{}; the bundle goes to {}", *obstacle, other.string()));
    return other;
  }
  return wanted;
}

void write_bundle(const fs::path& folder, const StringMap& files) {
  StringMap with_zip = files;
  with_zip[zip_name_for(folder)] = zipped(files, "membisect-bundle");
  write_output(folder, with_zip, bundle_names_in(folder));
}

}  // namespace membisect
