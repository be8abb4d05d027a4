#pragma once

#include <sys/types.h>

#include <filesystem>
#include <set>
#include <vector>

#include "model/units.hpp"

namespace membisect {

/// Measures the shared memory that a trial has made. It takes RAM even while no process maps it, and then
/// shows in no process's figures.
class SharedMemory {
 public:
  /// Files in /dev/shm, memfds that are open, and System V segments.
  Bytes measure(const std::vector<pid_t>& processes);

 private:
  Bytes in_files(const std::vector<pid_t>& processes);

  std::set<pid_t> seen_;
  std::filesystem::path copies_;  // what an isolated trial without mounts has for /dev/shm
  std::filesystem::file_time_type began_ = std::filesystem::file_time_type::clock::now();
};

}  // namespace membisect
