#include "bisect/reduce/reduction.hpp"

namespace membisect {

Reproducer unreduced(const Workload& workload) {
  if (workload.recording.empty()) return {};
  return {.files = {{fs::path(workload.recording).filename(), read_file(workload.recording).value_or("")}}};
}

Reproducer reduce(const Exhibit& /*exhibit*/, const ReduceOptions& /*options*/, Bench& bench,
                  Progress& /*progress*/) {
  Reproducer made = unreduced(bench.workload());
  made.note = "this build makes no reproducer";
  return made;
}

}  // namespace membisect
