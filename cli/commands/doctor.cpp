#include "cli/commands.hpp"
#include "cli/common.hpp"
#include "harness/execution/dispatch/doctor_checks.hpp"
#include "model/errors.hpp"
#include "reports/json_report.hpp"
#include "reports/terminal_progress.hpp"
#include "reports/text_report.hpp"

namespace membisect {
namespace {

struct DoctorArguments : RunnerOptions {
  bool offline = false;
};

int doctor_command(const DoctorArguments& arguments) {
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

}  // namespace

void add_doctor_command(CLI::App& app, Action& chosen) {
  CLI::App& doctor =
      *app.add_subcommand("doctor", "Say what this machine and the runners can do, and what is missing");
  auto& arguments = bind_command(doctor, chosen, doctor_command);
  doctor.add_flag("--offline", arguments.offline, "Do not ask the package index or other hosts");
  add_runner_option(doctor, arguments);
  add_output_options(doctor, arguments);
}

}  // namespace membisect
