#pragma once

#include "model/matrix.hpp"

namespace membisect {

/// Fills in what the trial showed.
void take_trial(CellRun& cell_run, const Trial& trial, const std::string& step_loop);

/// One is not enough to raise an alarm, or to set a baseline.
constexpr bool needs_second_trial(Status status) {
  return status == Status::regressed || status == Status::baseline;
}

/// The night after its second trial. Only what both
/// show counts.
CellRun after_repeat(CellRun first, const CellRun& second);

}  // namespace membisect
