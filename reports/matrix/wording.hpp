#pragma once

#include "reports/matrix/matrix_report.hpp"

namespace membisect {

// What the matrix's reports say alike.

/// "1 regressed, 3 passed".
std::string headline_of(const CellReports& cells);

/// The ENV, marked where its figures are a prediction.
std::string column_of(const CellKey& cell_key);

/// Regressions first, then what could not be judged, then the rest.
std::vector<const CellReport*> worst_first(const CellReports& cells);

struct Fact {
  std::string label;
  std::string text;
};

/// What there is to know of a cell beyond its status and reason: culprits, changes, the bundle, the log.
std::vector<Fact> facts_of(const CellReport& cell);

/// Valid UTF-8 without control characters.
std::string clean_text(std::string_view text);

/// Clean text for an element or an attribute of HTML or XML.
std::string as_markup(std::string_view text);

}  // namespace membisect
