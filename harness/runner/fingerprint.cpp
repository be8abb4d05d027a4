#include "harness/runner/fingerprint.hpp"

#include <fmt/format.h>
#include <algorithm>

#include "harness/environments/builder.hpp"
#include "harness/libtorch/companion.hpp"
#include "harness/system/digest.hpp"
#include "harness/system/installation.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// Variables that differ from one terminal or CI job to the next, and steer no workload.
bool is_incidental(std::string_view name) {
  constexpr std::array exact{"_",         "PWD", "OLDPWD",  "SHLVL",      "DISPLAY",       "WINDOWID",
                             "WINDOW",    "STY", "COLUMNS", "LINES",      "COLORTERM",     "NO_COLOR",
                             "LS_COLORS", "PS1", "GPG_TTY", "XAUTHORITY", "INVOCATION_ID", "JOURNAL_STREAM"};
  constexpr std::array prefixes{"TERM",    "SSH_",   "TMUX",        "XDG_SESSION", "XDG_VTNR",   "DBUS_",
                                "VSCODE_", "GNOME_", "KONSOLE_",    "KITTY_",      "ALACRITTY_", "WEZTERM_",
                                "ITERM_",  "WT_",    "WSL_INTEROP", "SYSTEMD_",    "SUDO_",      "GITHUB_",
                                "RUNNER_", "CI_",    "SLURM_JOB",   "SLURM_STEP",  "PYTEST_",    "MEMBISECT_",
                                "UV_",     "PIP_"};
  return std::ranges::count(exact, name) > 0 ||
         std::ranges::any_of(prefixes, [&](const char* prefix) { return name.starts_with(prefix); });
}

std::string probe_digest() {
  std::set<std::string> parts;
  for (const auto& entry : fs::recursive_directory_iterator(support_file("agent").parent_path())) {
    const fs::path extension = entry.path().extension();
    if (extension == ".so" || extension == ".py") parts.insert(digest(read_file(entry.path()).value_or("")));
  }
  return fmt::format("{}", fmt::join(parts, " "));
}

/// Small files go by content, so that a fresh checkout keeps its trials.
std::string stamp_of(const fs::path& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) {
    std::set<std::string> names;
    for (const auto& entry : fs::directory_iterator(path, error)) names.insert(entry.path().filename());
    names.erase("__pycache__");
    return digest(fmt::format("{}", fmt::join(names, "/")));
  }
  if (fs::is_regular_file(path, error) && fs::file_size(path, error) <= 256 * kib)
    return digest(read_file(path).value_or(""));
  return fs::is_regular_file(path, error) ? size_and_time(path) : "absent";
}

}  // namespace

std::string question_of(const Workload& workload, const Lock& lock, const Limits& limits,
                        const std::string& place) {
  static const std::string instrument = probe_digest();
  std::vector<std::string> parts{
      instrument,
      software_digest(lock),
      workload.folder,
      shell_quoted(workload.command),
      fmt::format("{} {} {} {}", limits.steps.value_or(0), limits.steps ? limits.step_loop : "",
                  limits.duration.value_or(0), limits.until_settled),
      limits.step_file,
      std::to_string(limits.memory.value_or(0)),
      limits.diagnosis,
      lock.is_virtual ? "virtual" : "real",
      workload.needs_network ? "online" : "",
      companion_of(workload).empty() ? "" : companion_of(workload) + companion_digest(),
      place};
  if (const Script& script = limits.script; !script.command.empty()) {
    parts.push_back(fmt::format("{} {} {} {}", shell_quoted(script.command), script.needs_folder,
                                script.is_probed, script.source));
  }
  for (const auto& [factor, value] : contents_of(lock)) parts.push_back(factor + value);
  for (const auto& [name, value] : inherited_environment()) {
    if (!is_incidental(name)) parts.push_back(fmt::format("{}={}", name, value));
  }
  return digest(join(parts, std::string(1, '\0')));
}

Settings stamp_inputs(const Workload& workload, const Series& series, fs::file_time_type started,
                      const std::vector<fs::path>& ignored) {
  std::set<std::string> paths = series.inputs;
  std::error_code error;
  for (const std::string& word : workload.command) {
    if (fs::is_regular_file(workload.folder / word, error)) paths.insert(word);
  }
  Settings stamps;
  for (const std::string& input : paths) {
    const fs::path path = (workload.folder / input).lexically_normal();
    const auto written = fs::last_write_time(path, error);
    const bool is_new = !error && written > started && written <= fs::file_time_type::clock::now();
    const bool is_inside = is_within(path, workload.folder);
    // Outside the folder, a file that is new or gone is one that the trial generated.
    if (!is_inside && (is_new || error || contains(input, "-packages/"))) continue;
    const auto holds_it = [&](const fs::path& folder) {
      return is_within(path, folder) && !is_within(workload.folder, folder);
    };
    if (path.lexically_relative(workload.folder) == "." || std::ranges::any_of(ignored, holds_it)) continue;
    stamps[input] = is_new ? "changed during the trial" : stamp_of(path);
    // A file added beside the data that was read would have been read too.
    const std::string beside = fs::path(input).lexically_normal().parent_path();
    if (is_inside && !beside.empty() && path.parent_path() != workload.folder && path.extension() != ".py" &&
        !stamps.contains(beside)) {
      stamps[beside] = stamp_of(workload.folder / beside);
    }
  }
  return stamps;
}

std::string changed_input(const Workload& workload, const Settings& stamps) {
  for (const auto& [path, stamp] : stamps) {
    if (stamp_of(workload.folder / path) != stamp) return path;
  }
  return "";
}

}  // namespace membisect
