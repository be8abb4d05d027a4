#include <fmt/format.h>

#include <algorithm>

#include "reports/matrix/wording.hpp"

namespace membisect {
namespace {

/// Code, because GitHub makes links and mentions of any other text. It may stand in a table.
std::string as_code(std::string_view text, bool is_in_table = false) {
  std::string code;
  std::size_t longest_run = 0;
  std::size_t run = 0;
  for (const char letter : clean_text(text)) {
    run = letter == '`' ? run + 1 : 0;
    longest_run = std::max(longest_run, run);
    if (letter == '|' && is_in_table) code += '\\';
    code += letter == '\n' ? ' ' : letter;
  }
  return fmt::format("{0} {1} {0}", std::string(longest_run + 1, '`'), code);
}

std::string as_block(std::string_view text) {
  std::string block = "\n    ";
  for (const char letter : clean_text(text))
    block += letter == '\n' ? std::string("\n    ") : std::string(1, letter);
  return block + "\n";
}

}  // namespace

std::string matrix_summary(const CellReports& cells) {
  constexpr std::size_t longest = 900'000;  // GitHub drops a summary of over 1 MiB
  std::string table = "| Status | Workload | Environment |\n|---|---|---|\n";
  std::string sections;
  for (const CellReport* cell : worst_first(cells)) {
    if (table.size() + sections.size() > longest) {
      sections += "\nThe other cells are in report.html.\n";
      break;
    }
    const Status status = cell->cell_state.status;
    const std::string column = column_of(cell->cell_key);
    table += fmt::format("| {0}{1}{0} | {2} | {3} |\n", is_pass(status) ? "" : "**", name_of(status),
                         as_code(cell->cell_key.workload, true), as_code(column, true));
    if (status == Status::passed || status == Status::baseline) continue;
    std::string details = cell->cell_state.reason;
    for (const auto& [label, text] : facts_of(*cell)) details += fmt::format("\n{:<9}{}", label, text);
    sections += fmt::format("\n### {}: {} on {}\n{}", name_of(status), as_code(cell->cell_key.workload),
                            as_code(column), as_block(details));
  }
  return fmt::format("## Memory matrix: {}\n\n{}{}", headline_of(cells), table, sections);
}

}  // namespace membisect
