#pragma once

#include <memory>
#include <vector>

#include "harness/util/files.hpp"

namespace membisect {

/// The record of a job that may outlive this process. It is locked while a process attends to the job, so one
/// that is not locked was left by a membisect that was killed.
struct Ticket {
  std::string name;
  std::string runner;
  std::string purpose;   // the same for the same work
  std::string workload;  // the same for all jobs of one command and folder
  fs::file_time_type files_as_of;
  std::shared_ptr<FileLock> held;
};

/// The tickets of one state folder.
class JobRegistry {
 public:
  explicit JobRegistry(fs::path folder) : folder_(std::move(folder)) {}

  /// Gives the ticket a new name, and writes it.
  void open(Ticket& ticket) const;

  /// Those that nobody holds; the caller then does.
  [[nodiscard]] std::vector<Ticket> abandoned() const;

  void close(const Ticket& ticket) const;

 private:
  fs::path folder_;
};

}  // namespace membisect
