#include "bisect/bisection.hpp"
#include "cli/bundle_folder.hpp"
#include "cli/bundling.hpp"
#include "cli/commands.hpp"
#include "cli/repeat_command.hpp"
#include "cli/session.hpp"
#include "reports/json_report.hpp"
#include "reports/terminal_progress.hpp"

namespace membisect {

int reduce_command(const Arguments& arguments) {
  const Config config = load_config(arguments);
  const Workload workload = workload_of(arguments, config);
  const bool has_good = !arguments.good.empty();
  const BisectOptions options{has_good ? checked_env(arguments.good, "--good", config, workload) : EnvSpec{},
                              checked_env(arguments.bad, "--bad", config, workload),
                              arguments.limits,
                              arguments.metric,
                              arguments.fresh,
                              !arguments.no_diagnose,
                              arguments.gpus,
                              0,
                              false};
  check_bundle_folder(arguments, workload);
  Resources resources = resources_of(arguments, config);
  Store store(arguments.state);
  TerminalProgress progress;
  Bench bench(workload, std::move(resources), store, progress);
  const BisectResult result =
      has_good ? bisect(options, bench, progress) : examine_bad_end(options, bench, progress);
  const Bundled bundled =
      store_with_bundle(as_reduction(document_of(result, options.good.label, options.bad.label, workload)),
                        result, command_to_repeat(arguments, config), arguments, bench, store, progress);
  bench.finish();
  progress.clear();
  show(bundled.stored, arguments);
  return bundled.has_verified_reproducer ? exit_code::answered : exit_code::cannot_tell;
}

}  // namespace membisect
