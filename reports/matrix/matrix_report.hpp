#pragma once

#include "model/matrix.hpp"

namespace membisect {

using CellReports = std::vector<CellReport>;

/// `folder` is where the report's files are.
std::string matrix_document(const CellReports& cells, const std::string& folder);
std::string matrix_text(const CellReports& cells, const std::string& folder);
std::string matrix_junit(const CellReports& cells);

/// Markdown, for a CI job's summary.
std::string matrix_summary(const CellReports& cells);

/// One HTML page that needs no other file and no script.
std::string matrix_page(const CellReports& cells);

/// The same for all cells that have the same culprits, on every night; empty without a bundle.
std::string issue_subject(const CellReport& cell);

std::string plan_document(const std::vector<CellPlan>& plans);
std::string plan_text(const std::vector<CellPlan>& plans);

/// One line, for `fromJSON` in a workflow's `strategy.matrix`.
std::string github_matrix(const std::vector<CellPlan>& plans);

}  // namespace membisect
