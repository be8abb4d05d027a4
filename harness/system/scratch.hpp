#pragma once

#include <optional>

#include "harness/system/files.hpp"

namespace membisect {

/// A folder that lasts as long as this object. One left by a killed process is removed by the next.
class Scratch {
 public:
  explicit Scratch(const fs::path& parent);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  std::optional<FileLock> in_use_;
};

}  // namespace membisect
