#pragma once

#include "bisect/matrix/standing.hpp"
#include "harness/store/history.hpp"

namespace membisect {

/// All that the store has to say of one cell. `bundle` is the bundle's place in the report, if it has one.
CellReport report_on(const Track& track, const std::string& id, History& history, double tolerance);

/// The night that holds the bisect of the cell's open regression, or null.
const Night* bisected_night(const CellReport& report);

}  // namespace membisect
