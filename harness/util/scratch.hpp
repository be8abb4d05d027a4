#pragma once

#include <optional>

#include "harness/util/files.hpp"

namespace membisect {

/// A folder that lasts as long as this object. One left by a killed process is removed by the next.
class Scratch {
 public:
  explicit Scratch(const fs::path& parent);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] const fs::path& path() const { return path_; }

  /// Locked for as long as this object's process lives.
  [[nodiscard]] fs::path lock_file() const { return path_ / "in-use"; }

 private:
  fs::path path_;
  std::optional<FileLock> in_use_;
};

/// Outside the working folder, or a view of that would swallow what the probe writes.
fs::path scratch_parent(const fs::path& cache, const fs::path& working_folder);

}  // namespace membisect
