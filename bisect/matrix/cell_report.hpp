#pragma once

#include "bisect/matrix/cell_state.hpp"
#include "harness/store/matrix_store.hpp"

namespace membisect {

/// All that the store has to say of one cell. `bundle` is the bundle's place in the report, if it has one.
CellReport report_on(const CellKey& cell_key, const std::string& id, MatrixStore& history, double tolerance);

/// The night that holds the bisect of the cell's open regression, or null.
const CellRun* bisected_night(const CellReport& report);

}  // namespace membisect
