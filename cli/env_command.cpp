#include "cli/commands.hpp"
#include "cli/session.hpp"
#include "harness/config/env_text.hpp"
#include "harness/runner/bench.hpp"
#include "harness/system/installation.hpp"
#include "reports/json_report.hpp"
#include "reports/terminal_progress.hpp"
#include "reports/text_report.hpp"

namespace membisect {

int env_show_command(const Arguments& arguments) {
  const EnvSpec spec = parse_env(arguments.environment, load_config(arguments), "ENV");
  // Nothing is run, so nothing is stored in the working folder.
  const Scratch scratch(cache_folder() / "scratch");
  Store store(scratch.path());
  TerminalProgress progress;
  Bench bench({.folder = scratch.path()}, store, progress);
  const std::string document =
      document_of(bench.resolve_ends({spec}, GpuChoice::real_if_there)[0], spec.label);
  progress.clear();
  print(arguments.json ? document : text_of_environment(document));
  return exit_code::answered;
}

}  // namespace membisect
