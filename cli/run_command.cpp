#include "cli/commands.hpp"
#include "cli/session.hpp"
#include "harness/config/workload_choice.hpp"
#include "harness/runner/bench.hpp"
#include "harness/verdict/judge.hpp"
#include "reports/json_report.hpp"
#include "reports/terminal_progress.hpp"

namespace membisect {

int run_command(const Arguments& arguments) {
  const Config config = load_config(arguments);
  const Workload workload = choose_workload(arguments.command, arguments.workload, config);
  const EnvSpec spec = checked_env(arguments.environment, "ENV", config, workload);
  Store store(arguments.state);
  TerminalProgress progress;
  Bench bench(workload, store, progress);
  if (arguments.in_place) bench.run_in_place();

  RunResult result{.environment = bench.resolve_ends({spec})[0]};
  result.trial = bench.measure_end(result.environment, arguments.limits, Reuse::never, spec.label).trial;
  result.judgement = judge(result.trial, {arguments.min_growth, arguments.limits.step_loop});
  progress.clear();
  show(store.add_result(document_of(result, spec.label, workload)), arguments);
  if (result.judgement.verdict == Verdict::grows) return exit_code::growth;
  return result.judgement.verdict == Verdict::flat ? exit_code::answered : exit_code::cannot_tell;
}

}  // namespace membisect
