#include <fcntl.h>

#include <csignal>

#include "harness/execution/protocol/messages.hpp"
#include "harness/execution/protocol/worker_runtime.hpp"
#include "harness/execution/runners/backend.hpp"
#include "harness/execution/worker/execute.hpp"
#include "harness/util/interrupt.hpp"

namespace membisect {
namespace {

void start(const JobFolder& folder) {
  Command command{own_worker()};
  command.arguments.insert(command.arguments.end(), {"perform", folder.path()});
  start_detached(command, Descriptor(folder.output(), O_WRONLY | O_CREAT | O_APPEND));
  const Seconds deadline = monotonic_seconds() + 60;
  while (!folder.was_begun() && monotonic_seconds() < deadline) pause_for(0.005);
}

/// A process of its own does the job, which a lost connection does not end.
class SshBackend : public Backend {
 public:
  JobResult attend(const Job& job, Progress& progress) const override {
    if (job.task == Task::survey) return execute(job, progress);
    const JobFolder folder(job.name);
    folder.start_once(job, [&] { start(folder); });
    MessageReader output(folder.output());
    while (folder.executing_pid()) {
      output.relay(progress);
      wait_while_heard(0.02);
    }
    output.relay(progress);
    if (folder.has_result()) return folder.result();
    return {JobStatus::lost,
            output.noise().empty() ? "its worker was killed, or the host restarted" : output.noise()};
  }

  void cancel(const Job& /*job*/, const JobFolder& folder) const override {
    if (!fs::exists(folder.path())) return;
    FileLock starting(folder.path() / "starting");
    starting.lock();
    const Seconds deadline = monotonic_seconds() + 45;
    if (const auto pid = folder.executing_pid()) kill(*pid, SIGTERM);
    while (const auto pid = folder.executing_pid()) {
      if (monotonic_seconds() > deadline) kill(*pid, SIGKILL);
      pause_for(0.02);
    }
  }
};

}  // namespace

const Backend& ssh_backend() {
  static const SshBackend backend;
  return backend;
}

}  // namespace membisect
