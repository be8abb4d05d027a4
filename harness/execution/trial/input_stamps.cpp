#include "harness/execution/trial/input_stamps.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "harness/injected/probe/files/view.hpp"
#include "harness/util/digest.hpp"
#include "model/text.hpp"
#include "model/units.hpp"

namespace membisect {
namespace {

constexpr const char* absent = "absent";
constexpr const char* unlisted = "(its many other files)";

InputKind kind_in(const std::string& stamp) { return static_cast<InputKind>(std::tolower(stamp[0])); }

/// Python source is not among these, as the agent asks for each module by its name.
bool matters_to_imports(const std::string& name) {
  return name.ends_with(".so") || name.ends_with("-info") || name.ends_with(".pth") ||
         name.ends_with(".egg-link");
}

std::string state_of_folder(const fs::path& folder, InputKind kind) {
  if (kind != InputKind::listed && kind != InputKind::listed_for_imports) return "folder";
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; at != end; at.increment(error)) {
    const std::string name = at->path().filename();
    if (kind == InputKind::listed ? name != "__pycache__" : matters_to_imports(name)) names.insert(name);
  }
  return digest(fmt::format("{}", fmt::join(names, "/")));
}

/// Small files go by content, so that a fresh checkout keeps its trials. The thousands of an installation do
/// not.
std::string state_of_file(const fs::path& file, InputKind kind, bool is_inside) {
  std::error_code error;
  const bool is_installed = contains(file.string(), "-packages/") || contains(file.string(), "/lib/python3");
  if ((is_inside || kind == InputKind::read) && !is_installed && fs::file_size(file, error) <= 256 * kib) {
    if (const auto content = try_read_file(file)) return digest(*content);
  }
  return size_and_time(file);
}

}  // namespace

std::string stamp_again(const fs::path& path, const std::string& stamp, const fs::path& folder) {
  const fs::path whole = folder / path;
  std::error_code error;
  fs::file_status status = fs::symlink_status(whole, error);
  std::string now = stamp.substr(0, 1) + " ";
  if (fs::is_symlink(status)) {
    const fs::path target = resolved(whole);
    now += (is_within(target, folder) ? target.lexically_relative(folder) : target).string() + " ";
    status = fs::status(whole, error);
  }
  if (fs::is_directory(status)) return now + state_of_folder(whole, kind_in(stamp));
  if (fs::is_regular_file(status)) return now + state_of_file(whole, kind_in(stamp), path.is_relative());
  return now + (fs::exists(status) ? "special" : absent);
}

StringMap stamp_inputs(const Inputs& inputs, const fs::path& folder, fs::file_time_type started) {
  if (!inputs.is_whole) return {{unlisted, "R unknown"}};
  StringMap stamps;
  for (const auto& [path, kind] : inputs.kinds) {
    // LLVM's OpenMP opens this to see that it is there, and every other process on the machine changes it.
    if (path == "/dev/shm") continue;
    std::string stamp = stamp_again(path, kind, folder);
    std::error_code error;
    const auto written = fs::last_write_time(folder / path, error);
    const bool is_new = !error && written > started && written <= fs::file_time_type::clock::now();
    // A kept file that the trial wrote and did not read is its output.
    if (is_new && kind_in(kind) == InputKind::sought && std::isupper(kind[0]) != 0) continue;
    if (is_new && (kind_in(kind) == InputKind::listed || fs::is_regular_file(folder / path, error)))
      stamp = kind + " changed during the trial";
    stamps[path] = stamp;
  }
  return stamps;
}

std::string changed_input(const StringMap& stamps, const fs::path& folder) {
  for (const auto& [path, stamp] : stamps) {
    if (stamp_again(path, stamp, folder) != stamp) return path;
  }
  return "";
}

bool are_in_conflict(const std::string& stamp, const std::string& other) {
  if (stamp == other || stamp[0] != other[0] || std::isupper(stamp[0]) != 0) return false;
  // A program may look at a log that grows, without reading it.
  if (kind_in(stamp) == InputKind::sought) return stamp.ends_with(absent) != other.ends_with(absent);
  return kind_in(stamp) != InputKind::listed_for_imports;
}

}  // namespace membisect
