#include "harness/util/ownership.hpp"

namespace membisect {
namespace {

fs::file_status own_status_of(const fs::path& path) {
  std::error_code absent;
  return fs::symlink_status(path, absent);
}

}  // namespace

bool is_hex_name(std::string_view name, std::size_t length) {
  return name.size() == length && name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_taken(const fs::path& path) { return fs::exists(own_status_of(path)); }

bool is_real_file(const fs::path& path) { return fs::is_regular_file(own_status_of(path)); }

bool is_real_folder(const fs::path& path) { return fs::is_directory(own_status_of(path)); }

std::vector<fs::path> children_of(const fs::path& folder) {
  std::vector<fs::path> children;
  std::error_code gone;
  for (fs::directory_iterator at(folder, gone), end; !gone && at != end; at.increment(gone))
    children.push_back(at->path());
  return children;
}

void remove_own_folder(const fs::path& folder, const std::string& proof) {
  if (!is_real_folder(folder)) return;
  for (const fs::path& child : children_of(folder)) {
    if (child.filename() != proof) remove_tree(child);
  }
  remove_tree(folder);
}

}  // namespace membisect
