#include "reports/json_parts.hpp"
#include "reports/json_report.hpp"
#include "reports/matrix/wording.hpp"

namespace membisect {
namespace {

Json peaks_in(const Night& night) {
  Json peaks = Json::object();
  for (const Metric metric : all_metrics) peaks[std::string(name_of(metric))] = or_null(night.peak(metric));
  return peaks;
}

Json regression_in(const CellReport& cell) {
  if (!cell.standing.regression || cell.tonight() == nullptr) return {};
  const Regression& regression = *cell.standing.regression;
  const Excess& excess = regression.excess;
  const auto unless_oom = [&](const Json& value) { return excess.harm == Harm::oom ? Json() : value; };
  return {{"kind", name_of(excess.harm)},
          {"metric", unless_oom(name_of(excess.metric))},
          {"before", unless_oom(excess.before)},
          {"after", unless_oom(excess.now)},
          {"creep", regression.is_creep},
          {"last_good", cell.nights[regression.last_good].time},
          {"changed", cell.nights[regression.changed].time},
          {"noticed", cell.nights[regression.noticed].time}};
}

Json json_of_cell(const CellReport& cell) {
  const Standing& standing = cell.standing;
  const Night none;
  const Night& night = cell.tonight() == nullptr ? none : *cell.tonight();
  Json changes = Json::array();
  for (const auto& [factor, before, after] : cell.changes)
    changes.push_back({{"factor", factor}, {"before", before}, {"after", after}});
  Json baseline;
  if (standing.baseline) {
    const Night& first = cell.nights[*standing.baseline];
    baseline = {{"time", first.time},
                {"verdict", name_of(first.verdict)},
                {"peaks", peaks_in(first)},
                {"limits", Json::object()}};
    for (const auto& [metric, limit] : standing.limits)
      baseline["limits"][std::string(name_of(metric))] = limit;
  }
  const Json bisect = cell.bisect ? Json::parse(cell.bisect_document) : Json::object();
  const char* hardware = night.peak(Metric::cuda_allocated) ? "gpu" : "cpu";
  return {
      {"workload", cell.track.workload},
      {"env", cell.track.env},
      {"id", cell.id},
      {"verdict", cell.tonight() == nullptr ? Json() : Json(name_of(night.verdict))},
      {"regressed", is_regression(standing.status)},
      {"status", name_of(standing.status)},
      {"reason", standing.reason},
      {"bisect", or_null(cell.bisect)},
      {"outcome", bisect.value("outcome", Json())},
      {"culprits", bisect.value("culprits", Json::array())},
      {"bundle", or_null(cell.bundle)},
      {"bisect_note", or_null(standing.regression && standing.regression->bisected && cell.bisect
                                  ? cell.nights[*standing.regression->bisected].bisect_note
                                  : night.bisect_note)},
      {"regression", regression_in(cell)},
      {"changes", changes},
      {"time", or_null(night.time)},
      {"nights", cell.nights.size()},
      {"measured_on", night.is_measured() ? Json(cell.track.is_virtual ? "virtual-gpu" : hardware) : Json()},
      {"runner", night.origin.runner.empty()
                     ? Json()
                     : Json{{"name", night.origin.runner}, {"host", night.origin.host}}},
      {"steps", or_null(night.steps)},
      {"peaks", peaks_in(night)},
      {"baseline", baseline},
      {"rev", or_null(night.rev)},
      {"environment", cell.environment ? json_of_environment(*cell.environment, cell.track.env) : Json()},
      {"log_tail", or_null(night.log_tail)}};
}

}  // namespace

std::string matrix_document(const CellReports& cells, const std::string& folder) {
  Json list = Json::array();
  for (const CellReport& cell : cells) list.push_back(json_of_cell(cell));
  return dumped({{"schema", json_schema},
                 {"command", "matrix"},
                 {"summary", headline_of(cells)},
                 {"report", folder},
                 {"cells", list}});
}

std::string plan_document(const std::vector<CellPlan>& plans) {
  Json list = Json::array();
  std::optional<Bytes> download = 0;
  int trials = 0;
  for (const CellPlan& plan : plans) {
    list.push_back({{"workload", plan.track.workload},
                    {"env", plan.track.env},
                    {"id", plan.id},
                    {"virtual", plan.track.is_virtual},
                    {"runner", or_null(plan.runner)},
                    {"problem", or_null(plan.problem)},
                    {"baseline", or_null(plan.baseline)},
                    {"seconds", or_null(plan.seconds)},
                    {"download_bytes", or_null(plan.download)},
                    {"environment",
                     plan.environment ? json_of_environment(*plan.environment, plan.track.env) : Json()}});
    if (!plan.environment) continue;
    trials += plan.baseline.empty() ? 2 : 1;
    download = download && plan.download ? std::optional(*download + *plan.download) : std::nullopt;
  }
  return dumped({{"schema", json_schema},
                 {"command", "matrix"},
                 {"dry_run", true},
                 {"trials", trials},
                 {"download_bytes", or_null(download)},
                 {"cells", list}});
}

std::string github_matrix(const std::vector<CellPlan>& plans) {
  Json list = Json::array();
  for (const CellPlan& plan : plans)
    list.push_back({{"cell", plan.id},
                    {"workload", plan.track.workload},
                    {"env", plan.track.env},
                    {"labels", plan.labels}});
  return Json{{"include", list}}.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace membisect
