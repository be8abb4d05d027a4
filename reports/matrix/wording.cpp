#include "reports/matrix/wording.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "model/text.hpp"
#include "reports/json_parts.hpp"
#include "reports/text_report.hpp"

namespace membisect {
namespace {

constexpr std::array by_urgency{Status::regressed, Status::known,        Status::broken,
                                Status::missing,   Status::inconclusive, Status::no_baseline,
                                Status::cured,     Status::baseline,     Status::passed};

std::string change_text(const Json& culprit) {
  const std::string factor = text_at(culprit, "factor");
  const auto value = [&](const char* side) {
    return brief_value({{factor, text_at(culprit, side)}}, factor);
  };
  return fmt::format("{} {} -> {}", factor, value("good"), value("bad"));
}

void add_bisect(std::vector<Fact>& facts, const CellReport& cell) {
  const Json document = Json::parse(cell.bisect_document);
  const std::string outcome = text_at(document, "outcome");
  for (const Json& culprit : document["culprits"]) {
    const std::size_t skipped = culprit.contains("skipped") ? culprit["skipped"].size() : 0;
    facts.push_back(
        {"Culprit", change_text(culprit) + (outcome == "predicted" ? " (a prediction)" : "") +
                        (skipped == 0 ? "" : fmt::format(", or any of the {} between them", skipped))});
  }
  if (const Json finding = document.value("finding", Json()); !text_at(finding, "site").empty())
    facts.push_back({"Where", text_at(finding, "site") + "    " + text_at(finding, "code")});
  facts.push_back({"Bisect", fmt::format("{}: {} (membisect report {})", outcome, text_at(document, "reason"),
                                         *cell.bisect)});
}

}  // namespace

std::string headline_of(const CellReports& cells) {
  std::vector<std::string> parts;
  for (const Status status : by_urgency) {
    const auto count =
        std::ranges::count(cells, status, [](const CellReport& cell) { return cell.cell_state.status; });
    if (count > 0) parts.push_back(fmt::format("{} {}", count, name_of(status)));
  }
  return join(parts);
}

std::string column_of(const CellKey& cell_key) {
  return cell_key.env + (cell_key.is_virtual ? " (virtual: a prediction)" : "");
}

std::vector<const CellReport*> worst_first(const CellReports& cells) {
  std::vector<const CellReport*> ordered;
  for (const Status status : by_urgency) {
    for (const CellReport& cell : cells) {
      if (cell.cell_state.status == status) ordered.push_back(&cell);
    }
  }
  return ordered;
}

std::vector<Fact> facts_of(const CellReport& cell) {
  std::vector<Fact> facts;
  const CellRun* cell_run = cell.latest();
  if (cell_run == nullptr) return facts;
  if (!cell.bisect_document.empty()) add_bisect(facts, cell);
  if (is_regression(cell.cell_state.status)) {
    const std::string& note =
        cell.cell_runs[cell.cell_state.regression->bisected.value_or(cell.cell_runs.size() - 1)].bisect_note;
    if (!note.empty()) facts.push_back({"Note", note});
  }
  constexpr std::size_t most_changes = 8;
  std::vector<std::string> changes;
  for (const auto& [factor, before, after] : cell.changes) {
    if (changes.size() < most_changes) changes.push_back(fmt::format("{} {} -> {}", factor, before, after));
  }
  if (cell.changes.size() > most_changes)
    changes.push_back(fmt::format("and {} more", cell.changes.size() - most_changes));
  if (!changes.empty()) facts.push_back({"Changed", join(changes)});
  if (!cell.bundle.empty()) facts.push_back({"Bundle", cell.bundle});
  if (!cell_run->log_tail.empty()) facts.push_back({"Log", cell_run->log_tail});
  return facts;
}

std::string clean_text(std::string_view text) {
  std::string clean = printable(text);
  if (std::ranges::all_of(clean, [](unsigned char byte) { return byte < 0x80; })) return clean;
  clean = Json::parse(dumped(clean));
  // Valid UTF-8, but not allowed in XML.
  for (const char* banned : {"\uFFFE", "\uFFFF"}) {
    for (auto at = clean.find(banned); at != std::string::npos; at = clean.find(banned, at))
      clean.replace(at, 3, "\uFFFD");
  }
  return clean;
}

std::string as_markup(std::string_view text) {
  std::string markup;
  for (const char letter : clean_text(text)) {
    if (std::string_view("&<>\"'").find(letter) == std::string_view::npos) {
      markup += letter;
    } else {
      markup += fmt::format("&#{};", static_cast<int>(letter));
    }
  }
  return markup;
}

std::string issue_subject(const CellReport& cell) {
  if (cell.bundle.empty()) return "";
  const Json document = Json::parse(cell.bisect_document);
  std::vector<std::string> culprits;
  for (const Json& culprit : document["culprits"]) culprits.push_back(change_text(culprit));
  std::ranges::sort(culprits);
  return culprits.empty() ? cell.id + " " + cell.cell_runs[cell.cell_state.regression->noticed].id
                          : join(culprits);
}

}  // namespace membisect
