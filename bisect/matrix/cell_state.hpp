#pragma once

#include <span>

#include "model/matrix.hpp"

namespace membisect {

/// Six nights of a creep of 0.5%, and six times what live bytes differ by from run to run.
constexpr double usual_tolerance = 0.03;

/// Judges a cell's nights, oldest first. It is a pure function of them, so results can be merged in any
/// order. A peak may rise by the share `tolerance` of its baseline, or by what the cell's noise explains.
CellState cell_state_of(std::span<const CellRun> cell_runs, double tolerance = usual_tolerance);

}  // namespace membisect
