#include "reports/json_parts.hpp"
#include "reports/json_report.hpp"
#include "reports/matrix/wording.hpp"

namespace membisect {
namespace {

Json peaks_in(const CellRun& cell_run) {
  Json peaks = Json::object();
  for (const Metric metric : all_metrics)
    peaks[std::string(name_of(metric))] = or_null(cell_run.peak(metric));
  return peaks;
}

Json regression_in(const CellReport& cell) {
  if (!cell.cell_state.regression || cell.latest() == nullptr) return {};
  const Regression& regression = *cell.cell_state.regression;
  const Excess& excess = regression.excess;
  const auto unless_oom = [&](const Json& value) { return excess.harm == Harm::oom ? Json() : value; };
  return {{"kind", name_of(excess.harm)},
          {"metric", unless_oom(name_of(excess.metric))},
          {"before", unless_oom(excess.before)},
          {"after", unless_oom(excess.now)},
          {"creep", regression.is_creep},
          {"last_good", cell.cell_runs[regression.last_good].time},
          {"changed", cell.cell_runs[regression.changed].time},
          {"noticed", cell.cell_runs[regression.noticed].time}};
}

Json json_of_cell(const CellReport& cell) {
  const CellState& cell_state = cell.cell_state;
  const CellRun none;
  const CellRun& cell_run = cell.latest() == nullptr ? none : *cell.latest();
  Json changes = Json::array();
  for (const auto& [factor, before, after] : cell.changes)
    changes.push_back({{"factor", factor}, {"before", before}, {"after", after}});
  Json baseline;
  if (cell_state.baseline) {
    const CellRun& first = cell.cell_runs[*cell_state.baseline];
    baseline = {{"time", first.time},
                {"verdict", name_of(first.verdict)},
                {"peaks", peaks_in(first)},
                {"limits", Json::object()}};
    for (const auto& [metric, limit] : cell_state.trial_spec)
      baseline["limits"][std::string(name_of(metric))] = limit;
  }
  const Json bisect = cell.bisect ? Json::parse(cell.bisect_document) : Json::object();
  const char* hardware = cell_run.peak(Metric::cuda_allocated) ? "gpu" : "cpu";
  return {
      {"workload", cell.cell_key.workload},
      {"env", cell.cell_key.env},
      {"id", cell.id},
      {"verdict", cell.latest() == nullptr ? Json() : Json(name_of(cell_run.verdict))},
      {"regressed", is_regression(cell_state.status)},
      {"status", name_of(cell_state.status)},
      {"reason", cell_state.reason},
      {"bisect", or_null(cell.bisect)},
      {"outcome", bisect.value("outcome", Json())},
      {"culprits", bisect.value("culprits", Json::array())},
      {"bundle", or_null(cell.bundle)},
      {"bisect_note", or_null(cell_state.regression && cell_state.regression->bisected && cell.bisect
                                  ? cell.cell_runs[*cell_state.regression->bisected].bisect_note
                                  : cell_run.bisect_note)},
      {"regression", regression_in(cell)},
      {"changes", changes},
      {"time", or_null(cell_run.time)},
      {"nights", cell.cell_runs.size()},
      {"measured_on",
       cell_run.is_measured() ? Json(cell.cell_key.is_virtual ? "virtual-gpu" : hardware) : Json()},
      {"runner", cell_run.origin.runner.empty()
                     ? Json()
                     : Json{{"name", cell_run.origin.runner}, {"host", cell_run.origin.host}}},
      {"steps", or_null(cell_run.steps)},
      {"peaks", peaks_in(cell_run)},
      {"baseline", baseline},
      {"rev", or_null(cell_run.rev)},
      {"environment", cell.environment ? json_of_environment(*cell.environment, cell.cell_key.env) : Json()},
      {"log_tail", or_null(cell_run.log_tail)}};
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
    list.push_back({{"workload", plan.cell_key.workload},
                    {"env", plan.cell_key.env},
                    {"id", plan.id},
                    {"virtual", plan.cell_key.is_virtual},
                    {"runner", or_null(plan.runner)},
                    {"problem", or_null(plan.problem)},
                    {"baseline", or_null(plan.baseline)},
                    {"seconds", or_null(plan.seconds)},
                    {"download_bytes", or_null(plan.download)},
                    {"environment",
                     plan.environment ? json_of_environment(*plan.environment, plan.cell_key.env) : Json()}});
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
                    {"workload", plan.cell_key.workload},
                    {"env", plan.cell_key.env},
                    {"labels", plan.labels}});
  return Json{{"include", list}}.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace membisect
