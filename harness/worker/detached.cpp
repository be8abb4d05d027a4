#include "harness/worker/detached.hpp"

#include <fcntl.h>

#include <csignal>

#include "harness/job/kit.hpp"
#include "harness/job/messages.hpp"
#include "harness/system/interrupt.hpp"

namespace membisect {
namespace {

void start(const JobFolder& folder) {
  Command command{own_worker()};
  command.arguments.insert(command.arguments.end(), {"perform", folder.path()});
  start_detached(command, Descriptor(folder.output(), O_WRONLY | O_CREAT | O_APPEND));
  const Seconds deadline = monotonic_seconds() + 60;
  while (!folder.was_begun() && monotonic_seconds() < deadline) pause_for(0.005);
}

}  // namespace

JobResult attend_detached(const Job& job, Progress& progress) {
  const JobFolder folder(job.name);
  folder.start_once(job, [&] { start(folder); });
  MessageReader output(folder.output());
  while (folder.performer()) {
    output.relay(progress);
    wait_while_heard(0.02);
  }
  output.relay(progress);
  if (folder.has_result()) return folder.result();
  return {JobEnd::lost,
          output.noise().empty() ? "its worker was killed, or the host restarted" : output.noise()};
}

void stop_detached(const JobFolder& folder) {
  if (!fs::exists(folder.path())) return;
  FileLock starting(folder.path() / "starting");
  starting.lock();
  const Seconds deadline = monotonic_seconds() + 45;
  if (const auto pid = folder.performer()) kill(*pid, SIGTERM);
  while (const auto pid = folder.performer()) {
    if (monotonic_seconds() > deadline) kill(*pid, SIGKILL);
    pause_for(0.02);
  }
}

}  // namespace membisect
