#pragma once

#include "harness/execution/protocol/job.hpp"

namespace membisect {

/// The way to one runner's worker: on this machine, or through the user's own ssh.
class Transport {
 public:
  /// `own_folders` are never sent.
  Transport(Runner runner, std::vector<fs::path> own_folders, Progress& progress);

  /// The command that gives the job to the worker. Before that, it sends what the host lacks of the worker
  /// runtime and the working folder. Throws Unreachable.
  Command command_for(const std::string& verb, Job job);

  /// The time since which a change to the working folder would not be seen by a job that starts now.
  [[nodiscard]] fs::file_time_type files_as_of(const fs::path& folder) const;

  /// Throws for a command that ended without its answer: Unreachable where trying again may help.
  [[noreturn]] void fail(const ExitStatus& status, const std::string& errors) const;

  [[nodiscard]] bool has_answered() const { return !cache_.empty(); }

 private:
  struct Sent {
    fs::path copy;  // on the host
    fs::file_time_type time;
  };

  [[nodiscard]] Command on_host(const std::vector<std::string>& words, std::string input = "") const;
  [[nodiscard]] Command to_worker(const std::vector<std::string>& arguments, std::string input) const;
  [[nodiscard]] std::string output_of(const Command& command) const;
  void connect();
  void send(const fs::path& from, const std::string& paths, const std::string& script,
            const fs::path& to) const;
  std::string lacking_in(const fs::path& synced, const std::string& manifest);
  void send_folder(const Workload& workload);

  Runner runner_;
  std::vector<fs::path> own_folders_;
  Progress& progress_;
  fs::path cache_;  // these two are the host's
  fs::path runtime_;
  std::map<fs::path, Sent> sent_;  // by working folder
};

}  // namespace membisect
