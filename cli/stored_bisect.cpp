#include "cli/stored_bisect.hpp"

#include "cli/bundling.hpp"
#include "reports/json_report.hpp"

namespace membisect {

StoredBisect bisect_and_store(const BisectOptions& options, const std::vector<std::string>& repeat,
                              const BundleOptions& arguments, Harness& harness, Store& store,
                              Progress& progress) {
  const BisectResult result = bisect(options, harness.environments, harness.trials, progress);
  const std::string document =
      document_of(result, options.good.label, options.bad.label, harness.jobs.workload());
  return {result, store_with_bundle(document, result, repeat, arguments, harness, store, progress).stored};
}

}  // namespace membisect
