#include "harness/environments/install/bytecode.hpp"

#include <algorithm>

#include "harness/environments/install/installed.hpp"
#include "harness/util/cache_entry.hpp"

namespace membisect {
namespace {

/// The same folder in each finished environment, the newest first.
std::vector<fs::path> lenders_to(const fs::path& venv, const fs::path& site_packages) {
  std::multimap<fs::file_time_type, fs::path, std::greater<>> by_age;
  std::error_code pruned;
  for (const auto& entry : fs::directory_iterator(venv.parent_path())) {
    if (entry.is_directory(pruned) && is_cached(entry.path()))
      by_age.emplace(fs::last_write_time(entry.path() / cache_marker, pruned), entry.path() / site_packages);
  }
  std::vector<fs::path> lenders(by_age.size());
  std::ranges::transform(by_age, lenders.begin(), [](const auto& entry) { return entry.second; });
  return lenders;
}

/// Only for a source that is the very same file, as uv links it. Python replaces bytecode and never writes
/// into it, so a link is safe. Whatever fails here is merely compiled again.
bool link_bytecode_in(const fs::path& folder, const fs::path& lender) {
  bool has_any = false;
  std::error_code ignored;
  for (fs::directory_iterator at(lender / "__pycache__", ignored), end; at != end; at.increment(ignored)) {
    const std::string name = at->path().filename();
    const std::string source = name.substr(0, name.find('.')) + ".py";
    if (!name.ends_with(".pyc") || !fs::equivalent(folder / source, lender / source, ignored)) continue;
    if (!std::exchange(has_any, true)) fs::create_directory(folder / "__pycache__", ignored);
    fs::create_hard_link(at->path(), folder / "__pycache__" / name, ignored);
  }
  return has_any;
}

}  // namespace

void borrow_bytecode(const fs::path& venv, const fs::path& site_packages) {
  constexpr int most_lenders = 3;  // one may never have imported the package
  const fs::path own = venv / site_packages;
  const std::vector<fs::path> lenders = lenders_to(venv, site_packages);
  std::error_code absent;
  for (const auto& metadata : fs::directory_iterator(own, absent)) {
    if (metadata.path().extension() != ".dist-info") continue;
    std::set<fs::path> folders;
    for (const std::string& file : recorded_files(metadata.path())) {
      if (file.ends_with(".py")) folders.insert(fs::path(file).parent_path());
    }
    int asked = 0;
    for (const fs::path& lender : lenders) {
      if (!fs::exists(lender / metadata.path().filename(), absent)) continue;
      bool has_lent = false;
      for (const fs::path& folder : folders)
        has_lent = link_bytecode_in(own / folder, lender / folder) || has_lent;
      if (has_lent || ++asked == most_lenders) break;
    }
  }
}

}  // namespace membisect
