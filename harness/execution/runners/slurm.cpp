#include <fmt/format.h>

#include <algorithm>

#include "harness/analysis/series/series_format.hpp"
#include "harness/execution/containers/engine.hpp"
#include "harness/execution/protocol/messages.hpp"
#include "harness/execution/protocol/worker_runtime.hpp"
#include "harness/execution/runners/backend.hpp"
#include "harness/execution/runners/slurm_commands.hpp"
#include "harness/execution/worker/execute.hpp"
#include "harness/execution/worker/survey.hpp"
#include "harness/util/installation.hpp"
#include "harness/util/interrupt.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

using Words = std::vector<std::string>;

std::string partition_of(const Runner& runner) { return join(runner.own_option("partition")); }

Output run_slurm(const Words& arguments, const std::string& input = "") {
  Command command{.arguments = arguments, .input = input};
  // Those of an allocation that membisect itself runs in, and the user's filters for listings.
  std::erase_if(command.environment, [](const auto& entry) {
    const std::string& name = entry.first;
    return (name.starts_with("SLURM_") && !name.starts_with("SLURM_CONF") && name != "SLURM_JWT") ||
           name.starts_with("SQUEUE_") || name.starts_with("SCANCEL_") || name.starts_with("SINFO_") ||
           name.starts_with("SACCT_") || name == "SBATCH_WAIT" || name == "SBATCH_ARRAY_INX" ||
           name == "CUDA_VISIBLE_DEVICES";
  });
  return run_captured(command, 300);
}

struct QueueEntry {
  std::string state;  // empty when Slurm does not know the job, or no longer
  std::string id;
  std::string reason;  // or its node

  [[nodiscard]] bool has_ended() const {
    constexpr std::array ends{"",       "BOOT_FAIL", "CANCELLED",     "COMPLETED", "DEADLINE",
                              "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"};
    return std::ranges::count(ends, state) > 0;
  }
};

/// What sbatch answered: `ID` or `ID;CLUSTER`.
std::string receipt_of(const Job& job) {
  return last_lines(try_read_file(JobFolder(job.name).path() / "receipt").value_or(""), 1);
}

/// Slurm's commands ask only the default cluster unless they are told.
Words in_cluster_of(const Job& job, Words command) {
  const std::string receipt = receipt_of(job);
  const auto cluster = contains(receipt, ";")
                           ? receipt.substr(receipt.find(';') + 1)
                           : sbatch_setting(job.runner, "--clusters", "-M", inherited_environment());
  if (cluster) command.insert(command.begin() + 1, "--clusters=" + *cluster);
  return command;
}

/// The queue forgets a job some minutes after its end, and a cluster's accounting does not.
QueueEntry look_up_ended(const Job& job) {
  const std::string receipt = receipt_of(job);
  const std::string id = receipt.substr(0, receipt.find(';'));
  if (id.empty() || !find_in_path("sacct", environment_variable("PATH"))) return {};
  const Output listed = run_slurm(
      in_cluster_of(job, {"sacct", "-X", "--noheader", "--parsable2", "--format=State", "--jobs=" + id}));
  const std::string state = listed.status.succeeded() ? last_lines(listed.out, 1) : "";
  QueueEntry entry{state.substr(0, state.find(' ')), id};
  return entry.has_ended() ? entry : QueueEntry{};
}

QueueEntry look_up(const Job& job) {
  const Seconds deadline = monotonic_seconds() + job.runner.patience;
  while (true) {
    const Output listed = run_slurm(in_cluster_of(job, {"squeue", "--noheader", "--all", "--states=all",
                                                        "--name=" + slurm_name(job), "--format=%T|%i|%R"}));
    for (const std::string_view line : split(listed.out, '\n')) {
      if (const auto fields = split(line, '|'); fields.size() >= 3)
        return {std::string(fields[0]), std::string(fields[1]), std::string(fields[2])};
    }
    if (listed.status.succeeded()) return look_up_ended(job);
    if (monotonic_seconds() > deadline)
      throw Failure("Slurm does not answer; run the same command again when it does:\n" +
                    last_lines(listed.errors, 2));
    wait_while_heard(5);
  }
}

/// sbatch also takes jobs that can never start, and only a dry run tells.
Words best_of(const std::vector<Words>& commands, const std::string& script) {
  for (std::size_t at = 0; commands.size() > 1 && at < commands.size(); ++at) {
    Words dry_run = commands[at];
    dry_run.emplace_back("--test-only");
    if (run_slurm(dry_run, script).status.succeeded()) return commands[at];
  }
  // The nodes may only be down for now.
  return *std::ranges::min_element(commands, {}, &Words::size);
}

void submit(const Job& job, const JobFolder& folder) {
  if (!look_up(job).state.empty()) return;
  Words worker = worker_in(ensure_runtime(cache_folder()));
  worker.insert(worker.end(), {"perform", folder.path()});
  // The job does not inherit what `setup` has loaded here.
  if (!sbatch_setting(job.runner, "--export", "", inherited_environment()).value_or("ALL").starts_with("ALL"))
    worker = job.runner.after_setup(worker);
  const std::string script = fmt::format("#!/bin/sh\nexec {}\n", shell_quoted(worker));
  const Output submitted =
      run_slurm(best_of(sbatch_commands(job, folder.path(), inherited_environment()), script), script);
  if (submitted.status.succeeded()) return write_file(folder.path() / "receipt", submitted.out);
  if (!look_up(job).state.empty()) return;
  throw UsageError("sbatch refuses the job; correct the runner's partition, nodes or sbatch_options:\n" +
                   last_lines(submitted.errors, 3));
}

/// Slurm gives a job that state when the kernel has killed any of its processes, so the worker may have ended
/// well.
std::optional<JobResult> out_of_memory(const Job& job, const JobFolder& folder) {
  JobResult result{JobStatus::lost};
  if (folder.has_result()) result = folder.result();
  const fs::path log = folder.path() / "log";
  if (job.task != Task::trial || !fs::exists(log)) return std::nullopt;
  if (result.end != JobStatus::done) {
    result = {};
    result.trial.ending = Ending::crash;
    result.trial.series_text = header_line(job.workload.folder) + origin_line(origin_of(job.runner));
    result.log = tail_of_file(log, 16 * mib);
  }
  if (result.trial.ending == Ending::crash || result.trial.ending == Ending::oom) {
    result.trial.ending = Ending::oom;
    result.trial.problem = "the program went over the memory that Slurm gave its job";
  }
  return result;
}

JobResult outcome_of(const QueueEntry& entry, const Job& job, const JobFolder& folder,
                     const std::string& noise) {
  // A cancelled job's processes are signalled one by one, so what it leaves is not to be believed.
  if (entry.state == "COMPLETED" || entry.state == "OUT_OF_MEMORY" || entry.state.empty()) {
    // A shared file system can take a while to show what a node wrote.
    const Seconds deadline = monotonic_seconds() + (entry.state.empty()          ? 0
                                                    : entry.state == "COMPLETED" ? 90
                                                                                 : 30);
    while (!folder.has_result() && monotonic_seconds() < deadline) wait_while_heard(0.5);
    if (entry.state != "OUT_OF_MEMORY" && folder.has_result()) return folder.result();
  }
  if (const auto result = entry.state == "OUT_OF_MEMORY" ? out_of_memory(job, folder) : std::nullopt)
    return *result;
  if (entry.state == "TIMEOUT" || entry.state == "OUT_OF_MEMORY") {
    return {JobStatus::usage_error,
            fmt::format("Slurm ended job {} as {}; ask for more with {} in sbatch_options", entry.id,
                        entry.state, entry.state == "TIMEOUT" ? "--time" : "--mem")};
  }
  std::string why = entry.state.empty() ? "Slurm no longer knows the job"
                                        : fmt::format("job {} is {}", entry.id, entry.state);
  if (entry.state == "FAILED")
    why += folder.was_begun()
               ? ": " + noise
               : fmt::format("; its node must see the runner's cache, {}", cache_folder().string());
  return {JobStatus::lost, why};
}

JobResult follow(const Job& job, const JobFolder& folder, Progress& progress) {
  MessageReader output(folder.output());
  const Seconds started = monotonic_seconds();
  Seconds next_look = 0;
  std::string reason;
  bool had_result = false;
  while (true) {
    const Seconds now = monotonic_seconds();
    if (!had_result && folder.has_result()) had_result = true, next_look = 0;
    if (now >= next_look) {
      const QueueEntry entry = look_up(job);
      output.relay(progress);
      if (entry.has_ended()) return outcome_of(entry, job, folder, output.noise());
      if (entry.state == "PENDING" && is_hopeless(entry.reason)) {
        return {
            JobStatus::usage_error,
            fmt::format(
                "Slurm will never start job {} {}; correct the runner's partition, nodes or sbatch_options",
                entry.id, entry.reason)};
      }
      if (entry.state == "PENDING" && now > started + 3 &&
          std::exchange(reason, entry.reason) != entry.reason)
        progress.activity(fmt::format("job {} waits in the queue {}", entry.id, entry.reason));
      // Each look costs the controller, so a long job is looked at less often.
      next_look = now + std::clamp((now - started) / (had_result ? 100 : 10), had_result ? 0.1 : 1.0, 30.0);
    }
    output.relay(progress);
    wait_while_heard(0.1);
  }
}

JobResult survey_cluster(const Job& job, Progress& progress) {
  JobResult result = execute(job, progress);
  if (!result.survey.has_scheduler) return result;
  Words arguments{"sinfo", "--noheader", "--exact", "--format=%P|%G|%f|%a|%T"};
  if (!partition_of(job.runner).empty()) arguments.push_back("--partition=" + partition_of(job.runner));
  const Output listed = run_slurm(in_cluster_of(job, arguments));
  if (!listed.status.succeeded())
    throw Failure("Slurm does not answer; see what sinfo says:\n" + last_lines(listed.errors, 2));
  result.survey.nodes = node_classes_in(listed.out);
  return result;
}

/// On a login node, it submits the job and waits for it. What needs no node is done there.
class SlurmBackend : public Backend {
 public:
  JobResult attend(const Job& job, Progress& progress) const override {
    if (job.task == Task::survey && job.nodes.gpu.empty()) return survey_cluster(job, progress);
    // Nodes often have no network, and their time costs more. Podman's and Docker's images stay on one
    // machine.
    const bool prepares_here =
        job.image.empty() || is_apptainer(find_engine(job.runner.container, job.image));
    if (prepares_here && job.task != Task::survey) {
      Job here = job;
      if (job.task == Task::trial) here.task = Task::build;
      if (JobResult result = execute(here, progress);
          job.task != Task::trial || result.end != JobStatus::done)
        return result;
    }
    const JobFolder folder(job.name);
    folder.start_once(job, [&] { submit(job, folder); });
    return follow(job, folder, progress);
  }

  void cancel(const Job& job, const JobFolder& folder) const override {
    if (!fs::exists(folder.path())) return;
    FileLock starting(folder.path() / "starting");
    starting.lock();
    Job hasty = job;
    hasty.runner.patience = 0;
    const QueueEntry entry = look_up(hasty);
    if (entry.has_ended()) return;
    if (const Output cancelled = run_slurm(in_cluster_of(job, {"scancel", entry.id}));
        !cancelled.status.succeeded())
      throw Failure(last_lines(cancelled.errors, 1));
    const Seconds deadline = monotonic_seconds() + 60;
    while (!look_up(hasty).has_ended() && monotonic_seconds() < deadline) pause_for(0.25);
  }
};

}  // namespace

const Backend& slurm_backend() {
  static const SlurmBackend backend;
  return backend;
}

}  // namespace membisect
