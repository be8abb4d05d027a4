#pragma once

#include "harness/util/files.hpp"

namespace membisect {

/// The file that a program prints to. Of a long one, only the beginning and the end are kept.
class TrialLog {
 public:
  explicit TrialLog(fs::path path);

  [[nodiscard]] const Descriptor& file() const { return file_; }

  /// While the program runs: gives the middle's disk back, where the file system can.
  void hollow_out() const;

  /// Once it has ended: puts a line in the middle's place.
  void close_up() const;

 private:
  fs::path path_;
  Descriptor file_;
};

/// The program's last lines, without a launcher's own report of them or membisect's frames in a traceback.
std::string telling_lines_of(std::string log);

}  // namespace membisect
