#include <fmt/format.h>

#include "model/text.hpp"
#include "reports/matrix/wording.hpp"
#include "reports/text_parts.hpp"
#include "reports/text_report.hpp"

namespace membisect {
namespace {

constexpr int status_width = 14;

std::string entry_for(std::string_view status, const CellKey& cell_key, std::string_view details) {
  std::string text = printable(
      fmt::format("{:<{}}{} on {}\n", status, status_width, cell_key.workload, column_of(cell_key)));
  for (const std::string_view line : split(details, '\n')) {
    if (!line.empty()) text += fmt::format("{:<{}}{}\n", "", status_width, printable(line));
  }
  return text;
}

}  // namespace

std::string matrix_text(const CellReports& cells, const std::string& folder) {
  std::string text;
  for (const CellReport* cell : worst_first(cells)) {
    Rows rows;
    for (const auto& [label, fact] : facts_of(*cell))
      rows.add(label, label == "Bundle" ? folder + "/" + fact : fact);
    const Status status = cell->cell_state.status;
    text += entry_for(name_of(status), cell->cell_key,
                      status == Status::passed ? "" : cell->cell_state.reason + "\n" + rows.text());
  }
  return text + fmt::format("\n{}\nSee {}/report.html\n", headline_of(cells), printable(folder));
}

std::string plan_text(const std::vector<CellPlan>& plans) {
  std::string text;
  Seconds seconds = 0;
  for (const CellPlan& plan : plans) {
    seconds += plan.environment ? plan.seconds.value_or(0) : 0;
    const std::string details =
        !plan.environment
            ? plan.problem
            : fmt::format(
                  "on runner {}, with Python {} and {}; {} to download; {}", plan.runner,
                  plan.environment->python_version,
                  counted(std::ssize(plan.environment->pip) + std::ssize(plan.environment->conda), "package"),
                  plan.download ? format_size(*plan.download) : "an unknown amount",
                  plan.baseline.empty() ? "no baseline yet" : "baseline of " + plan.baseline.substr(0, 10));
    text += entry_for(plan.environment ? "would run" : "would break", plan.cell_key,
                      "cell " + plan.id + "\n" + details);
  }
  const Json totals = Json::parse(plan_document(plans));
  return text +
         fmt::format(
             "\n{}{}; a cell that has got worse takes one more, and a bisect\n{}\n",
             counted(totals["trials"], "trial"),
             seconds > 0 ? fmt::format(" (those that ran before took {})", format_duration(seconds)) : "",
             totals["download_bytes"].is_null()
                 ? "a server does not tell the size of its downloads"
                 : "at most " + format_size(totals["download_bytes"]) + " of packages to download");
}

}  // namespace membisect
