#pragma once

#include <functional>
#include <list>

#include "harness/execution/dispatch/job_registry.hpp"
#include "harness/execution/dispatch/transport.hpp"

namespace membisect {

struct Completion {
  JobResult result;  // done or unavailable
  fs::file_time_type files_as_of;
  bool was_picked_up = false;
  const Runner* runner = nullptr;
};

struct Submission {
  Job job;
  std::vector<Target> targets;  // any of which will do, the best first
  std::string key;              // the same when a later command wants the same work

  /// Called before the job is forgotten, so that a kill loses nothing. False has it run anew.
  std::function<bool(Completion&)> accept;

  /// When set, it is told why the job cannot be done, and the other jobs go on.
  std::function<void(const std::string&)> give_up;

  std::string owner;  // when it is another dispatcher's
};

/// Runs jobs on runners, side by side where they have room. A job that is lost is run again, one that an
/// earlier membisect left is picked up, and those under way are cancelled when this one gives up.
class Dispatcher {
 public:
  Dispatcher(const std::vector<Runner>& runners, const Workload& workload, const fs::path& state,
             Progress& progress);

  void run(const std::vector<Submission>& submissions);

  /// Cancels what a killed membisect left running of this workload, and nobody has asked for since.
  void cancel_abandoned();

  /// Names the workload in the records of its jobs.
  [[nodiscard]] const std::string& owner() const { return workload_; }

 private:
  struct WorkerProcess;
  struct ActiveJob;
  class ProgressForwarder;

  void advance_or_give_up(ActiveJob& active, const std::list<ActiveJob>& all);
  void advance(ActiveJob& active, const std::list<ActiveJob>& all);
  [[nodiscard]] bool has_target_left(const Submission& submission) const;
  bool place(ActiveJob& active, const std::list<ActiveJob>& all);
  void attend(ActiveJob& active);
  void land(ActiveJob& active);
  void after_loss(ActiveJob& active, const std::string& why);
  void after_silence(ActiveJob& active, const std::string& why);
  void discard(const Ticket& ticket);

  std::map<std::string, Transport> transports_;  // by runner
  std::string workload_;
  JobRegistry registry_;
  Progress& progress_;
  std::set<std::string> noted_;
  std::set<std::string> given_up_;  // runners
};

}  // namespace membisect
