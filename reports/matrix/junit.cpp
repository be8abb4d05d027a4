#include <fmt/format.h>

#include "model/text.hpp"
#include "reports/matrix/wording.hpp"

namespace membisect {

std::string matrix_junit(const CellReports& cells) {
  std::string cases;
  int failures = 0;
  int errors = 0;
  Seconds total = 0;
  for (const CellReport& cell : cells) {
    const Status status = cell.cell_state.status;
    const Seconds seconds = cell.latest() == nullptr ? 0 : cell.latest()->seconds;
    total += seconds;
    std::string details = fmt::format("{}: {}", name_of(status), cell.cell_state.reason);
    for (const auto& [label, text] : facts_of(cell)) details += fmt::format("\n{}: {}", label, text);
    cases += fmt::format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">\n",
                         as_markup(cell.cell_key.workload), as_markup(column_of(cell.cell_key)), seconds);
    if (is_pass(status)) {
      cases += fmt::format("      <system-out>{}</system-out>\n", as_markup(details));
    } else {
      // Never `skipped`, which dashboards show as a pass.
      ++(is_regression(status) ? failures : errors);
      cases += fmt::format("      <{0} type=\"{1}\" message=\"{2}\">{3}</{0}>\n",
                           is_regression(status) ? "failure" : "error", name_of(status),
                           as_markup(split(cell.cell_state.reason, '\n')[0]), as_markup(details));
    }
    cases += "    </testcase>\n";
  }
  const std::string counts =
      fmt::format(R"(name="membisect matrix" tests="{}" failures="{}" errors="{}" time="{:.3f}")",
                  cells.size(), failures, errors, total);
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites {0}>
  <testsuite {0} skipped="0">
{1}  </testsuite>
</testsuites>
)",
                     counts, cases);
}

}  // namespace membisect
