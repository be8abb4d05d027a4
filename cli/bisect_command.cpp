#include "bisect/planning.hpp"
#include "cli/bundle_folder.hpp"
#include "cli/commands.hpp"
#include "cli/repeat_command.hpp"
#include "cli/session.hpp"
#include "cli/stored_bisect.hpp"
#include "reports/plan_report.hpp"
#include "reports/terminal_progress.hpp"

namespace membisect {

int bisect_command(const Arguments& arguments) {
  const Config config = load_config(arguments);
  const Workload workload = workload_of(arguments, config);
  BisectOptions options{checked_env(arguments.good, "--good", config, workload),
                        checked_env(arguments.bad, "--bad", config, workload),
                        arguments.limits,
                        arguments.metric,
                        arguments.fresh,
                        !arguments.no_diagnose,
                        arguments.gpus,
                        arguments.peak_gap};
  options.search = arguments.search;
  options.search.repositories.insert(config.repositories.begin(), config.repositories.end());
  check_bundle_folder(arguments, workload);
  Resources resources = resources_of(arguments, config);
  Store store(arguments.state);
  TerminalProgress progress;
  Bench bench(workload, std::move(resources), store, progress);
  if (arguments.dry_run) {
    const SearchPlan plan = plan_search(options, bench);
    progress.clear();
    print(arguments.json ? document_of(plan, options.good.label, options.bad.label)
                         : text_of_search_plan(plan));
    return exit_code::answered;
  }
  const auto [result, stored] =
      bisect_and_store(options, command_to_repeat(arguments, config), arguments, bench, store, progress);
  bench.finish();
  progress.clear();
  show(stored, arguments);
  const Outcome outcome = result.conclusion.outcome;
  return outcome == Outcome::inconclusive || outcome == Outcome::confounded ? exit_code::cannot_tell
                                                                            : exit_code::answered;
}

}  // namespace membisect
