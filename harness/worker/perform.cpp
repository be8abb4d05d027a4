#include "harness/worker/perform.hpp"

#include <fmt/format.h>

#include "harness/system/installation.hpp"
#include "harness/worker/claims.hpp"
#include "harness/worker/container_steps.hpp"
#include "harness/worker/steps.hpp"
#include "harness/worker/survey.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

using Step = std::function<JobResult(Task)>;

/// Launchers print so much after their ranks fail that the cause is not among the last lines.
bool found_its_port_taken(const JobResult& result, const fs::path& log) {
  if (result.end != JobEnd::done || result.trial.ending != Ending::crash) return false;
  const std::string text = lowercase(tail_of_file(log, 64 * kib));
  return contains(text, "address already in use") || contains(text, "another process is utilizing it");
}

JobResult without_cards(const Job& job) {
  const Machine machine = this_machine();
  const std::string has = machine.cards.empty()
                              ? "no card: " + machine.why_none
                              : fmt::format("{} x {} with driver {}", machine.cards.size(),
                                            short_name_of(machine.cards[0].product), machine.driver);
  const Settings& hardware = job.lock.hardware;
  return {JobEnd::lost, fmt::format("it needs {} x {} with driver {}, but {} has {}", hardware.at("gpus"),
                                    hardware.at("gpu"), value_in(hardware, "driver"), job.origin.host, has)};
}

JobResult run_trial(Job& job, const Step& step, Progress& progress) {
  job.origin = origin_of(job.runner);
  Claims claims;
  if (!job.lock.hardware.empty() && !job.lock.is_virtual) {
    job.cards = claims.take_cards(job, progress);
    if (job.cards.empty()) return without_cards(job);
  }
  job.port = claims.take_port();
  JobResult result = step(Task::trial);
  // Downloading takes memory, which the trials after it would not show.
  if (result.trial.downloaded >= mib && is_measurement(result.trial.ending) &&
      job.workload.kept_writes.empty()) {
    progress.note(
        fmt::format("the program downloaded {}; it is run again, so that no trial measures a download",
                    format_size(result.trial.downloaded)));
    fs::resize_file(job.log, 0);
    result = step(Task::trial);
  }
  if (job.in_place || !found_its_port_taken(result, job.log)) return result;
  claims.take_machine(progress);
  write_file(job.log, "");
  return step(Task::trial);
}

JobResult take_steps(Job& job, const Step& step, Progress& progress) {
  const Task task = job.task;
  JobResult built = step(Task::build);
  if (built.end != JobEnd::done || task == Task::build) return built;
  job.built = built.built;
  return task == Task::trial ? run_trial(job, step, progress) : step(task);
}

JobResult perform_in_containers(Job& job, Progress& progress) {
  const Engine engine(job.runner.container, job.image);
  if (job.task == Task::list_tags) return {.tags = engine.tags_of(job.image, progress)};
  const auto fetched = engine.fetch(job.image, cache_folder(), progress);
  if (const auto* refused = std::get_if<Unavailable>(&fetched)) return {JobEnd::unavailable, refused->why};
  const ContainerSteps containers(engine, std::get<LocalImage>(fetched));
  const Step step = [&](Task task) {
    Job part = job;
    part.task = task;
    return containers.run(part, progress);
  };
  JobResult read = step(Task::read_image);
  read.image_id = std::get<LocalImage>(fetched).id;
  if (read.end != JobEnd::done || job.task == Task::read_image) return read;
  if (read.image_contents != job.image_contents) {
    return {JobEnd::usage_error, fmt::format("{} is not the same image here as on the first runner; pull it "
                                             "again on both, or name it by its digest",
                                             job.image)};
  }
  return take_steps(job, step, progress);
}

}  // namespace

JobResult perform(Job job, Progress& progress) {
  if (job.task == Task::survey) return {.survey = survey_for(job)};
  if (!fs::is_directory(job.workload.folder)) {
    throw UsageError(
        fmt::format("{} does not see the working folder {}; move it to a file system that is shared",
                    origin_of(job.runner).host, job.workload.folder.string()));
  }
  // An image's relative path, and the installers' settings, are the working folder's.
  if (job.runner.kind != RunnerKind::local || !job.image.empty()) fs::current_path(job.workload.folder);
  if (!job.image.empty()) return perform_in_containers(job, progress);
  return take_steps(
      job,
      [&](Task task) {
        job.task = task;
        return do_step(job, progress);
      },
      progress);
}

}  // namespace membisect
