#include "harness/system/cache_entry.hpp"

#include <map>
#include <mutex>

namespace membisect {

void hold_cache_entry(const fs::path& folder) {
  static std::mutex guard;
  static std::map<fs::path, FileLock> held;
  const std::lock_guard alone(guard);
  fs::create_directories(folder.parent_path());
  held.try_emplace(folder, use_file_of(folder)).first->second.share();
  std::error_code not_ours;
  fs::last_write_time(use_file_of(folder), fs::file_time_type::clock::now(), not_ours);
}

}  // namespace membisect
