#include "cli/stored_bisect.hpp"

#include "reports/json_report.hpp"

namespace membisect {

StoredBisect bisect_and_store(const BisectOptions& options, const Arguments& /*arguments*/, Bench& bench,
                              Store& store, Progress& progress) {
  const BisectResult result = bisect(options, bench, progress);
  return {result,
          store.add_result(document_of(result, options.good.label, options.bad.label, bench.workload()))};
}

}  // namespace membisect
