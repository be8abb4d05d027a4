#include "harness/recordings/replay.hpp"

#include <fmt/format.h>

#include <fstream>

#include "harness/injected/recording_format/file.hpp"
#include "harness/recordings/outline.hpp"
#include "harness/recordings/snapshot_replay.hpp"
#include "harness/util/digest.hpp"
#include "harness/util/installation.hpp"
#include "harness/util/scratch.hpp"
#include "model/errors.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

constexpr const char* recording_name = "recording";

std::string start_of(const fs::path& file) {
  std::string start(64, '\0');
  std::ifstream stream(file, std::ios::binary);
  start.resize(stream.read(start.data(), static_cast<std::streamsize>(start.size())).gcount());
  return start;
}

/// Names the folder by its content, so that stored trials are found again and several commands can share it.
fs::path publish(const fs::path& draft, const fs::path& parent) {
  std::set<std::string> parts;
  for (const auto& entry : fs::directory_iterator(draft)) parts.insert(digest(read_file(entry.path())));
  fs::path folder = parent / digest(join({parts.begin(), parts.end()}));
  std::error_code is_there;
  fs::rename(draft, folder, is_there);
  return folder;
}

/// The steps to play. One more than asked for lets the harness end the trial, as it does a program.
std::optional<std::int64_t> steps_wanted(const TrialSpec& trial_spec) {
  if (trial_spec.steps) return *trial_spec.steps + 1;
  return trial_spec.duration ? std::optional<std::int64_t>(std::numeric_limits<std::int32_t>::max())
                             : std::nullopt;
}

recording::Outline checked_outline(const fs::path& file, const std::string& name) {
  try {
    return recording::outline_of(file);
  } catch (const recording::NewerFormat& error) {
    throw UsageError(fmt::format("the recording {} {}; upgrade membisect", name, error.what()));
  } catch (const recording::Unreadable& error) {
    throw UsageError(
        fmt::format("the recording {} {}; copy it again, or record it anew", name, error.what()));
  }
}

}  // namespace

bool is_recording(const fs::path& file) { return start_of(file).starts_with(recording::file_magic); }

Workload replay_of(Workload workload, const TrialSpec& trial_spec, const fs::path& state,
                   Progress& progress) {
  const std::string& name = workload.recording;
  if (!std::ifstream(name) || fs::is_directory(name))
    throw UsageError(fmt::format("the recording {} cannot be read; check its path and permissions", name));
  const fs::path parent = fs::absolute(state) / "replays";
  const Scratch scratch(parent);
  const fs::path draft = scratch.path() / "draft";
  fs::create_directory(draft);
  const bool is_snapshot = looks_like_pickle(start_of(name));
  if (is_snapshot) {
    SnapshotReplay replay = write_replay_of_snapshot(name, draft / recording_name);
    workload.variables = std::move(replay.variables);
    for (const std::string& note : replay.notes) progress.note(note);
  } else if (is_recording(name)) {
    write_file(draft / recording_name, read_file(name));
  } else {
    throw UsageError(
        fmt::format("{} is neither a recording nor a PyTorch memory snapshot; give a program after --, "
                    "as in: -- python train.py",
                    name));
  }
  const recording::Outline outline = checked_outline(draft / recording_name, name);
  if (outline.is_cut_short)
    progress.note(
        fmt::format("{} is cut short; replaying its {}", name, counted(outline.steps(), "whole step")));
  const auto wanted = steps_wanted(trial_spec);
  const bool is_too_short = wanted && *wanted > outline.steps() + 1;
  const bool repeats = is_too_short && outline.can_repeat() && !is_snapshot;
  if (is_too_short && !repeats)
    progress.note(fmt::format("{} has no steady steps to repeat, so the replay ends after {}", name,
                              counted(outline.steps(), "step")));
  write_file(draft / "replay.py", read_file(support_file("libtorch") / "replay.py"));
  workload.folder = publish(draft, parent);
  workload.command = {"python", "replay.py", recording_name};
  for (const auto& [steps, repeat, last_period] : outline.ranks) {
    workload.command.push_back(repeats ? fmt::format("{},{},{},{},{}", *wanted, repeat.first, repeat.end,
                                                     repeat.threshold, repeat.shift)
                                       : fmt::format("{},0,0,0,0", steps));
  }
  return workload;
}

}  // namespace membisect
