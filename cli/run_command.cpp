#include "bisect/evidence.hpp"
#include "cli/commands.hpp"
#include "cli/session.hpp"
#include "harness/diagnosis/diagnostician.hpp"
#include "harness/verdict/judge.hpp"
#include "reports/json_report.hpp"
#include "reports/terminal_progress.hpp"

namespace membisect {

int run_command(const Arguments& arguments) {
  const Config config = load_config(arguments);
  const Workload workload = workload_of(arguments, config);
  const EnvSpec spec = checked_env(arguments.environment, "ENV", config, workload);
  Resources resources = resources_of(arguments, config);
  Store store(arguments.state);
  TerminalProgress progress;
  Bench bench(workload, std::move(resources), store, progress);
  if (arguments.in_place) bench.run_in_place();

  RunResult result{.environment = bench.resolve_ends({spec}, arguments.gpus)[0]};
  result.trial =
      bench.measure_ends({{result.environment, arguments.limits, Reuse::never, spec.label}})[0].trial;
  result.judgement = judge(result.trial, {arguments.min_growth, arguments.limits.step_loop});
  if (!arguments.no_diagnose && result.trial.ending != Ending::mismatch) {
    Diagnostician diagnostician(bench, arguments.limits, Reuse::never);
    diagnostician.diagnose(result.judgement.findings, {result.environment, result.trial, spec.label});
    result.diagnostic_runs = diagnostician.runs();
    restate_reason(result.judgement, result.trial);
  }
  const std::vector<Finding>& findings = result.judgement.findings;
  result.curves = curves_of(result.trial, findings.empty() ? nullptr : findings.data(), "");
  bench.finish();
  progress.clear();
  show(store.add_result(document_of(result, spec.label, workload)), arguments);
  if (result.judgement.verdict == Verdict::grows || result.judgement.verdict == Verdict::oom)
    return exit_code::growth;
  return result.judgement.verdict == Verdict::flat ? exit_code::answered : exit_code::cannot_tell;
}

}  // namespace membisect
