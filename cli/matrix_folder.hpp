#pragma once

#include "harness/environments/spec/matrix_cells.hpp"
#include "harness/store/matrix_store.hpp"
#include "harness/util/files.hpp"
#include "reports/matrix/matrix_report.hpp"

namespace membisect {

// The folder that a run of the matrix leaves, and that another merges.

/// Throws UsageError when it cannot be made, or when the report would replace a file of the user's.
fs::path checked_report_folder(const fs::path& folder, const std::vector<Cell>& cells);

/// Before measuring, so that an earlier night is not merged in place of one that was cut short.
void remove_nights(const fs::path& folder);

/// The reports, the bundles of open regressions, and one issue for each set of culprits.
void write_report(const fs::path& folder, const CellReports& cells, MatrixStore& history);

/// Writes nights.json, with the cells' nights that have those ids.
void write_nights(const fs::path& folder, const CellReports& cells, const std::set<std::string>& ids,
                  MatrixStore& history);

/// Adds every nights.json at or below those paths, with its bundles; nothing if one is not valid. Returns the
/// histories that they speak of.
std::vector<CellKey> merge_nights(const std::vector<std::string>& paths, MatrixStore& history,
                                  Progress& progress);

}  // namespace membisect
