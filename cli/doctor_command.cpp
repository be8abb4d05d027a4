#include "cli/commands.hpp"
#include "cli/session.hpp"
#include "harness/runner/checkup.hpp"
#include "model/errors.hpp"
#include "reports/json_report.hpp"
#include "reports/terminal_progress.hpp"
#include "reports/text_report.hpp"

namespace membisect {

int doctor_command(const Arguments& arguments) {
  std::vector<Check> checks = check_this_machine(arguments.offline ? Network::untouched : Network::tried);
  Config config;
  try {
    config = load_config(arguments);
    checks.push_back(
        {"configuration", true, config.file.empty() ? "none, and none is needed" : config.file.string()});
  } catch (const UsageError& error) {
    checks.push_back({"configuration", false, "it cannot be read", error.what()});
  }
  std::vector<Runner> runners = choose_runners(config.runners, arguments.runner);
  std::erase_if(runners, [&](const Runner& runner) {
    return runner.is_fallback || (arguments.offline && !runner.host.empty());
  });
  TerminalProgress progress;
  std::ranges::move(check_runners(runners, progress), std::back_inserter(checks));
  progress.clear();
  print(arguments.json ? document_of(checks) : text_of_checks(checks));
  return exit_code::answered;
}

}  // namespace membisect
