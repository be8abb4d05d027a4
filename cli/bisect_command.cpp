#include "cli/bundling.hpp"
#include "cli/commands.hpp"
#include "cli/session.hpp"
#include "cli/stored_bisect.hpp"
#include "reports/terminal_progress.hpp"

namespace membisect {

int bisect_command(const Arguments& arguments) {
  const Config config = load_config(arguments);
  const Workload workload = workload_of(arguments, config);
  const BisectOptions options{checked_env(arguments.good, "--good", config, workload),
                              checked_env(arguments.bad, "--bad", config, workload),
                              arguments.limits,
                              arguments.metric,
                              arguments.fresh,
                              !arguments.no_diagnose,
                              arguments.gpus};
  check_bundle_folder(arguments);
  Resources resources = resources_of(arguments, config);
  Store store(arguments.state);
  TerminalProgress progress;
  Bench bench(workload, std::move(resources), store, progress);
  const auto [result, stored] = bisect_and_store(options, arguments, bench, store, progress);
  bench.finish();
  progress.clear();
  show(stored, arguments);
  const Outcome outcome = result.conclusion.outcome;
  return outcome == Outcome::inconclusive || outcome == Outcome::confounded ? exit_code::cannot_tell
                                                                            : exit_code::answered;
}

}  // namespace membisect
