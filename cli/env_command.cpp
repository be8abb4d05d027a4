#include "cli/commands.hpp"
#include "cli/session.hpp"
#include "harness/config/env_text.hpp"
#include "harness/containers/containerfile.hpp"
#include "harness/system/installation.hpp"
#include "reports/json_report.hpp"
#include "reports/terminal_progress.hpp"
#include "reports/text_report.hpp"

namespace membisect {

int env_show_command(const Arguments& arguments) {
  Config config = load_config(arguments);
  const EnvSpec spec = parse_env(arguments.environment, config, "ENV");
  // Other hosts are asked only when one is named.
  if (arguments.runner.empty())
    std::erase_if(config.runners, [](const Runner& runner) { return runner.kind != RunnerKind::local; });
  // Nothing is run, so nothing is stored in the working folder.
  const Scratch scratch(cache_folder() / "scratch");
  Store store(scratch.path());
  TerminalProgress progress;
  Bench bench({.folder = spec.image.empty() ? scratch.path() : fs::current_path()},
              resources_of(arguments, config), store, progress);
  const Lock lock = bench.resolve_ends({spec}, GpuChoice::real_if_there)[0];
  progress.clear();
  const std::string document = document_of(lock, spec.label);
  if (arguments.containerfile && arguments.json)
    throw UsageError("a Containerfile is no JSON; leave out --json");
  print(arguments.containerfile ? containerfile_of(lock)
        : arguments.json        ? document
                                : text_of_environment(document));
  return exit_code::answered;
}

}  // namespace membisect
