#include "bisect/matrix/cell_report.hpp"

namespace membisect {
namespace {

std::vector<Change> changes_between(const CellRun& earlier, const CellRun& later, MatrixStore& history) {
  const Point before = contents_of(history.environment_of(earlier).value_or(ResolvedEnv{}));
  const Point after = contents_of(history.environment_of(later).value_or(ResolvedEnv{}));
  std::vector<Change> changes;
  for (const std::string& factor : differing_factors(before, after))
    changes.push_back({factor, brief_value(before, factor), brief_value(after, factor)});
  if (earlier.origin.platform != later.origin.platform)
    changes.push_back({"machine", earlier.origin.platform, later.origin.platform});
  if (earlier.setup != later.setup) changes.push_back({"command or limits", earlier.setup, later.setup});
  return changes;
}

}  // namespace

const CellRun* bisected_night(const CellReport& report) {
  const auto& regression = report.cell_state.regression;
  return is_regression(report.cell_state.status) && regression->bisected
             ? &report.cell_runs[*regression->bisected]
             : nullptr;
}

CellReport report_on(const CellKey& cell_key, const std::string& id, MatrixStore& history, double tolerance) {
  CellReport report{cell_key, id, history.cell_runs_of(cell_key)};
  const CellState& cell_state = report.cell_state = cell_state_of(report.cell_runs, tolerance);
  if (report.cell_runs.empty()) return report;
  const CellRun& latest = report.cell_runs.back();
  report.environment = history.environment_of(latest);
  if (is_regression(cell_state.status))
    report.changes = changes_between(report.cell_runs[cell_state.regression->last_good], latest, history);
  if (cell_state.status == Status::cured) {
    std::size_t last_bad = report.cell_runs.size() - 1;
    while (!is_regression(cell_state.statuses[last_bad])) --last_bad;
    report.changes = changes_between(report.cell_runs[last_bad], latest, history);
  }
  if (const CellRun* cell_run = bisected_night(report)) {
    report.bisect = cell_run->bisect;
    report.bisect_document = history.bisect_of(*cell_run).value_or(StoredResult{}).document;
    if (std::filesystem::is_directory(history.bundle_of(*cell_run))) report.bundle = "bundles/" + id;
  }
  return report;
}

}  // namespace membisect
