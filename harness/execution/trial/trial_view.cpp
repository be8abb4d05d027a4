#include "harness/execution/trial/trial_view.hpp"

#include <algorithm>

#include "harness/util/cache_entry.hpp"
#include "harness/util/installation.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

bool may_mount() { return environment_variable("MEMBISECT_NO_OVERLAY") != "1"; }

bool is_there(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

/// Where the program is known to work, and every path that it is told of.
std::vector<fs::path> likely_paths_of(const Command& command, const TrialPlan& plan) {
  const EnvVars& variables = command.environment;
  std::vector<std::string> words{
      plan.workload.folder, value_in(variables, "HOME"),    value_in(variables, "TMPDIR"), "/tmp",
      "/var/tmp",           plan.built.python.parent_path()};
  for (const std::string& word : command.arguments) words.push_back(word.substr(word.find('=') + 1));
  for (const auto& [name, value] : plan.environment.env) words.push_back(value);
  std::vector<fs::path> paths;
  for (const std::string& word : words) {
    if (word.empty() || word.size() >= PATH_MAX) continue;
    fs::path path = resolved(plan.workload.folder / word);
    while (!is_there(path) && path.has_relative_path()) path = path.parent_path();
    if (std::ranges::count(paths, path) == 0) paths.push_back(path);
  }
  return paths;
}

/// The user's caches are warm for one environment and cold for the others, and compiling takes memory.
void empty_compiler_caches(Command& command, const TrialPlan& plan) {
  for (const char* name :
       {"TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "PYTORCH_KERNEL_CACHE_PATH",
        "CUDA_CACHE_PATH", "NUMBA_CACHE_DIR", "CUPY_CACHE_DIR"}) {
    const std::string given = value_in(command.environment, name);
    const bool is_kept =
        !given.empty() && is_within_any(resolved(plan.workload.folder / given), kept_paths_of(plan));
    if (is_kept || plan.environment.env.contains(name)) continue;
    const fs::path folder = plan.scratch / "compiled" / lowercase(name);
    fs::create_directories(folder);
    command.environment[name] = folder;
  }
}

/// CUDA's multi-process service talks to its clients through these.
std::vector<fs::path> files_of_gpu_service(const EnvVars& variables) {
  const std::string named = value_in(variables, "CUDA_MPS_PIPE_DIRECTORY");
  const fs::path pipes = named.empty() ? "/tmp/nvidia-mps" : named;
  return is_there(pipes / "control") ? std::vector<fs::path>{resolved(pipes), "/dev/shm"}
                                     : std::vector<fs::path>{};
}

}  // namespace

std::vector<fs::path> kept_paths_of(const TrialPlan& plan) {
  std::vector<fs::path> paths;
  if (plan.trial_spec.script.command.empty())
    std::ranges::transform(plan.workload.kept_writes, std::back_inserter(paths), resolved);
  return paths;
}

std::vector<fs::path> cached_folders_of(const TrialPlan& plan) {
  std::vector<fs::path> folders;
  for (const fs::path& python : {plan.built.python, resolved(plan.built.python)}) {
    if (const fs::path prefix = python.parent_path().parent_path(); is_cached(prefix))
      folders.push_back(prefix);
  }
  if (const std::string bytecode = value_in(plan.built.variables, "PYTHONPYCACHEPREFIX"); !bytecode.empty())
    folders.emplace_back(bytecode);
  return folders;
}

void isolate(Command& command, const TrialPlan& plan) {
  const Script& script = plan.trial_spec.script;
  Isolation isolation{.scratch = resolved(plan.scratch),
                      .likely = likely_paths_of(command, plan),
                      .may_mount = may_mount(),
                      .is_confined = !script.command.empty() && script.is_confined};
  if (!plan.gpus.empty()) isolation.real = files_of_gpu_service(command.environment);
  // The program may open its output again, as /dev/stdout.
  append_to_file(plan.log, "");
  isolation.real.push_back(resolved(plan.log));
  std::ranges::copy_if(kept_paths_of(plan), std::back_inserter(isolation.real), is_there);
  empty_compiler_caches(command, plan);
  command.isolation = std::move(isolation);
}

bool has_overlays(const fs::path& scratch) {
  const fs::path here = fs::current_path();
  const Command command{.arguments = {"stat", "--file-system", "--format=%T", "."},
                        .folder = here,
                        .isolation = Isolation{resolved(scratch), {}, {here}, may_mount()}};
  return run_captured(command, 60).out.starts_with("overlay") && is_there(scratch / "overlay-work");
}

Expected<void> check_confinement(const fs::path& scratch) {
  const Isolation confined{.scratch = resolved(scratch), .may_mount = false, .is_confined = true};
  const Output output = run_captured({.arguments = {"true"}, .folder = scratch, .isolation = confined}, 60);
  if (output.status.succeeded()) return {};
  return failed(last_lines(output.errors, 1));
}

}  // namespace membisect
