#include "harness/execution/runners/slurm.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "harness/execution/containers/engine.hpp"
#include "harness/execution/protocol/messages.hpp"
#include "harness/execution/protocol/worker_runtime.hpp"
#include "harness/execution/worker/execute.hpp"
#include "harness/util/installation.hpp"
#include "harness/util/interrupt.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

using Words = std::vector<std::string>;

/// A job is found by its name, so there is no moment at which one is submitted and not on record.
std::string slurm_name(const Job& job) { return "membisect-" + job.name; }

std::string partition_of(const Runner& runner) { return join(runner.own_option("partition")); }

Output run_slurm(const Words& arguments, const std::string& input = "") {
  Command command{.arguments = arguments, .input = input};
  // Those of an allocation that membisect itself runs in, and the user's filters for listings.
  std::erase_if(command.environment, [](const auto& entry) {
    const std::string& name = entry.first;
    return (name.starts_with("SLURM_") && !name.starts_with("SLURM_CONF") && name != "SLURM_JWT") ||
           name.starts_with("SQUEUE_") || name.starts_with("SCANCEL_") || name == "CUDA_VISIBLE_DEVICES";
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

QueueEntry look_up(const Job& job) {
  const Seconds deadline = monotonic_seconds() + job.runner.patience;
  while (true) {
    const Output listed = run_slurm(
        {"squeue", "--noheader", "--all", "--states=all", "--name=" + slurm_name(job), "--format=%T|%i|%R"});
    const std::string line = last_lines(listed.out, 1);
    const auto fields = split(line, '|');
    if (listed.status.succeeded() && fields.size() < 3) return {};
    if (listed.status.succeeded())
      return {std::string(fields[0]), std::string(fields[1]), std::string(fields[2])};
    if (monotonic_seconds() > deadline)
      throw Failure("Slurm does not answer; run the same command again when it does:\n" +
                    last_lines(listed.errors, 2));
    wait_while_heard(5);
  }
}

void submit(const Job& job, const JobFolder& folder) {
  if (!look_up(job).state.empty()) return;
  Words worker = worker_in(ensure_runtime(cache_folder()));
  worker.insert(worker.end(), {"perform", folder.path()});
  const Output submitted = run_slurm(sbatch_arguments(job, folder.path()),
                                     fmt::format("#!/bin/sh\nexec {}\n", shell_quoted(worker)));
  if (submitted.status.succeeded() || !look_up(job).state.empty()) return;
  throw UsageError(
      fmt::format("sbatch refuses the job; correct the runner's partition, nodes or sbatch_options:\n{}",
                  last_lines(submitted.errors, 3)));
}

JobResult outcome_of(const QueueEntry& entry, const JobFolder& folder, const std::string& noise) {
  // A cancelled job's processes are signalled one by one, so what it leaves is not to be believed.
  if (entry.state == "COMPLETED" || entry.state.empty()) {
    // A shared file system can take a while to show what a node wrote.
    const Seconds deadline = monotonic_seconds() + (entry.state.empty() ? 0 : 90);
    while (!folder.has_result() && monotonic_seconds() < deadline) wait_while_heard(0.5);
    if (folder.has_result()) return folder.result();
  }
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
      if (entry.has_ended()) return outcome_of(entry, folder, output.noise());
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
  Words arguments{"sinfo", "--noheader", "--exact", "--format=%P|%G|%f"};
  if (!partition_of(job.runner).empty()) arguments.push_back("--partition=" + partition_of(job.runner));
  const Output listed = run_slurm(arguments);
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
        job.image.empty() || find_engine(job.runner.container, job.image) == "apptainer";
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
    if (const Output cancelled = run_slurm({"scancel", entry.id}); !cancelled.status.succeeded())
      throw Failure(last_lines(cancelled.errors, 1));
    const Seconds deadline = monotonic_seconds() + 60;
    while (!look_up(hasty).has_ended() && monotonic_seconds() < deadline) pause_for(0.25);
  }
};

}  // namespace

Words sbatch_arguments(const Job& job, const fs::path& folder) {
  Words words{"sbatch", "--nodes=1", "--ntasks=1"};
  std::ranges::copy(job.runner.own_option("sbatch_options"), std::back_inserter(words));
  const NodeClass& nodes = job.nodes;
  const std::string partition = nodes.partition.empty() ? partition_of(job.runner) : nodes.partition;
  const std::string count = job.task == Task::trial ? value_in(job.environment.hardware, "gpus") : "";
  if (!partition.empty()) words.push_back("--partition=" + partition);
  if (!nodes.constraint.empty()) words.push_back("--constraint=" + nodes.constraint);
  if (!nodes.gres.empty())
    words.push_back(fmt::format("--gres={}:{}", nodes.gres, count.empty() ? "1" : count));
  words.insert(words.end(), {"--job-name=" + slurm_name(job), "--no-requeue", "--chdir=" + folder.string(),
                             "--output=output"});
  return words;
}

std::vector<NodeClass> node_classes_in(std::string_view listing) {
  static const std::regex gpus(R"((?:^|,)gpu(?::([^:,(]+))?:(\d{1,3}))");
  std::vector<NodeClass> classes;
  auto lines = split(listing, '\n');
  std::ranges::stable_partition(lines, [](std::string_view line) { return contains(line, "*|"); });
  for (const std::string_view line : lines) {
    const auto fields = split(line, '|');
    if (fields.size() != 3) continue;
    const std::string gres(fields[1]);
    for (std::sregex_iterator match(gres.begin(), gres.end(), gpus), end; match != end; ++match) {
      const std::string type = match->str(1);
      NodeClass nodes{.gpu = type.empty() ? "gpu" : type,
                      .gpus = std::stoi(match->str(2)),
                      .gres = type.empty() ? "gpu" : "gpu:" + type,
                      .partition = std::string(fields[0].substr(0, fields[0].find('*')))};
      // Without a type, only features can tell one kind of node from another.
      if (type.empty() && fields[2] != "(null)")
        nodes.constraint = fmt::format("{}", fmt::join(split(fields[2], ','), "&"));
      const auto known = std::ranges::find_if(classes, [&](const NodeClass& other) {
        return other.gres == nodes.gres && other.constraint == nodes.constraint && other.gpus >= nodes.gpus &&
               (!type.empty() || other.partition == nodes.partition);
      });
      if (known == classes.end()) classes.push_back(nodes);
    }
  }
  return classes;
}

const Backend& slurm_backend() {
  static const SlurmBackend backend;
  return backend;
}

}  // namespace membisect
