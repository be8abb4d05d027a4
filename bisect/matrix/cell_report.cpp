#include "bisect/matrix/cell_report.hpp"

namespace membisect {
namespace {

std::vector<Change> changes_between(const Night& earlier, const Night& later, History& history) {
  const Point before = contents_of(history.lock_of(earlier).value_or(Lock{}));
  const Point after = contents_of(history.lock_of(later).value_or(Lock{}));
  std::vector<Change> changes;
  for (const std::string& factor : differing_factors(before, after))
    changes.push_back({factor, brief_value(before, factor), brief_value(after, factor)});
  if (earlier.origin.platform != later.origin.platform)
    changes.push_back({"machine", earlier.origin.platform, later.origin.platform});
  if (earlier.setup != later.setup) changes.push_back({"command or limits", earlier.setup, later.setup});
  return changes;
}

}  // namespace

const Night* bisected_night(const CellReport& report) {
  const auto& regression = report.standing.regression;
  return is_regression(report.standing.status) && regression->bisected ? &report.nights[*regression->bisected]
                                                                       : nullptr;
}

CellReport report_on(const Track& track, const std::string& id, History& history, double tolerance) {
  CellReport report{track, id, history.nights_of(track)};
  const Standing& standing = report.standing = standing_of(report.nights, tolerance);
  if (report.nights.empty()) return report;
  const Night& tonight = report.nights.back();
  report.environment = history.lock_of(tonight);
  if (is_regression(standing.status))
    report.changes = changes_between(report.nights[standing.regression->last_good], tonight, history);
  if (standing.status == Status::cured) {
    std::size_t last_bad = report.nights.size() - 1;
    while (!is_regression(standing.statuses[last_bad])) --last_bad;
    report.changes = changes_between(report.nights[last_bad], tonight, history);
  }
  if (const Night* night = bisected_night(report)) {
    report.bisect = night->bisect;
    report.bisect_document = history.bisect_of(*night).value_or(StoredResult{}).document;
    if (std::filesystem::is_directory(history.bundle_of(*night))) report.bundle = "bundles/" + id;
  }
  return report;
}

}  // namespace membisect
