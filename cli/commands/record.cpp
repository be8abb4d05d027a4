#include <fmt/format.h>
#include <unistd.h>

#include "cli/commands.hpp"
#include "cli/common.hpp"
#include "harness/injected/recording_format/file.hpp"
#include "harness/recordings/outline.hpp"
#include "harness/recordings/replay.hpp"
#include "harness/recordings/replay_check.hpp"
#include "harness/util/ownership.hpp"
#include "model/errors.hpp"
#include "reports/recording_report.hpp"
#include "reports/terminal_progress.hpp"

namespace membisect {
namespace {

struct RecordArguments : TrialOptions {
  std::string environment;
  std::string file;
};

bool may_replace(const fs::path& file) {
  return !is_taken(file) || (is_real_file(file) && (fs::is_empty(file) || is_recording(file)));
}

/// Before the run, which may take long.
void check_destination(const fs::path& file) {
  if (!may_replace(file))
    throw UsageError(fmt::format("-o {}: that is {}, so it is not replaced; give another name", file.string(),
                                 fs::is_symlink(file) ? "a link" : "not a recording"));
  if (access(fs::absolute(file).parent_path().c_str(), W_OK) != 0)
    throw UsageError(
        fmt::format("-o {}: its folder does not exist or cannot be written; give another", file.string()));
}

/// A file may have taken the name during the run, which is not to be lost either.
fs::path free_destination(const fs::path& wanted, Progress& progress) {
  if (may_replace(wanted)) return wanted;
  fs::path file = wanted;
  for (int number = 2; is_taken(file); ++number)
    file.replace_filename(
        fmt::format("{}-{}{}", wanted.stem().string(), number, wanted.extension().string()));
  progress.note(fmt::format("{} has appeared meanwhile and is kept; the recording goes to {}",
                            wanted.string(), file.string()));
  return file;
}

/// Leaves the problem in `result` when there is no recording to be had.
void write_recording(RecordResult& result, const recording::StepChoice& choice,
                     const RecordArguments& arguments, Progress& progress) {
  const Scratch scratch(fs::path(arguments.state) / "replays");
  const fs::path raw = scratch.path() / "raw";
  const fs::path finished = scratch.path() / "finished";
  write_file(raw, recording::first_line() + std::exchange(result.original.recording, {}));
  try {
    recording::finish_recording(raw, choice, finished);
    const recording::Outline outline = recording::outline_of(finished);
    if (outline.steps() == 0) throw recording::Unreadable("would have no whole step");
    if (outline.calls == 0)
      throw recording::Unreadable("would be empty: the program called no operator of torch");
    result.steps = outline.steps();
    result.ranks = outline.header.ranks;
    result.calls = outline.calls;
    result.can_repeat = outline.can_repeat();
    for (const auto& [what, stand_in] : outline.header.gaps) result.gaps.emplace_back(what, stand_in);
  } catch (const recording::Unreadable& error) {
    result.problem = std::string("the recording ") + error.what();
    return;
  }
  result.file = free_destination(arguments.file, progress);
  write_file(result.file, read_file(finished));
  result.bytes = static_cast<Bytes>(fs::file_size(finished));
}

int record_command(const RecordArguments& arguments) {
  const Config config = load_config(arguments);
  Workload workload = workload_of(arguments, config);
  if (!workload.recording.empty())
    throw UsageError(fmt::format("{} is a replay already; give the program after --", workload.recording));
  workload.is_being_recorded = true;
  const EnvSpec spec = checked_env(arguments.environment, "ENV", config, workload);
  check_destination(arguments.file);
  Store store(arguments.state);
  TerminalProgress progress;
  const auto measure = [&](const Workload& what, const TrialSpec& trial_spec, const std::string& label) {
    Harness harness(what, resources_of(arguments, config), store, progress);
    const ResolvedEnv environment = harness.environments.resolve_endpoints({spec}, arguments.gpus)[0];
    const Trial trial =
        harness.trials.run_endpoints({{environment, trial_spec, Reuse::never, label}})[0].trial;
    harness.finish();
    return std::pair(environment, trial);
  };

  RecordResult result;
  TrialSpec trial_spec = arguments.trial_spec;
  trial_spec.until_settled = !trial_spec.steps && !trial_spec.duration;
  std::tie(result.environment, result.original) = measure(workload, trial_spec, spec.label);
  const Series& series = result.original.series;
  const auto choice = choose_steps(series, trial_spec);
  if (!choice)
    result.problem = "the program ran no loop to take for its steps; name one with --step";
  else if (result.original.ending != Ending::mismatch)
    write_recording(result, *choice, arguments, progress);

  if (!result.file.empty()) {
    const Loop& loop = std::ranges::find(series.processes, choice->process, &ProcessSeries::pid)
                           ->loops.at(choice->loops.at(choice->process));
    result.step = loop.place();
    // With the program's requirements, so that no other environment is built.
    const Workload replay = replay_of({.requirements = workload.requirements, .recording = result.file}, {},
                                      arguments.state, progress);
    result.replay =
        measure(replay, {.timeout = trial_spec.timeout, .memory = trial_spec.memory}, "the replay").second;
    if (ran_as_asked(result.replay->ending)) {
      const bool is_whole = result.original.ending == Ending::exit;
      result.agreements = compare_replay(series, *choice, result.replay->series, result.steps, is_whole);
    }
  }
  progress.clear();
  const std::string document = document_of(result, spec.label);
  print(arguments.json ? document : text_of_record(document));
  return result.agreements.empty() ? exit_code::cannot_tell : exit_code::answered;
}

}  // namespace

void add_record_command(CLI::App& app, Action& chosen) {
  CLI::App& record = *app.add_subcommand("record", "Write a recording that replays without source or data");
  auto& arguments = bind_command(record, chosen, record_command);
  record.add_option("ENV", arguments.environment, "The environment")->required();
  record.add_option("-o,--output", arguments.file, "The file to write")->required();
  add_trial_options(record, arguments);
}

}  // namespace membisect
