#include "cli/stored_bisect.hpp"

#include "cli/bundling.hpp"
#include "reports/json_report.hpp"

namespace membisect {

BisectOptions bisect_options_of(const EndpointOptions& arguments, EnvSpec good, EnvSpec bad) {
  return {.good = std::move(good),
          .bad = std::move(bad),
          .trial_spec = arguments.trial_spec,
          .metric = arguments.metric,
          .fresh = arguments.fresh,
          .diagnose = !arguments.no_diagnose,
          .gpus = arguments.gpus};
}

StoredBisect bisect_and_store(const BisectOptions& options, const std::vector<std::string>& repeat,
                              const BundleOptions& arguments, Harness& harness, Store& store,
                              Progress& progress) {
  const BisectResult result = bisect(options, harness.environments, harness.trials, progress);
  const std::string document =
      document_of(result, options.good.label, options.bad.label, harness.jobs.workload());
  return {result, store_with_bundle(document, result, repeat, arguments, harness, store, progress).stored};
}

}  // namespace membisect
