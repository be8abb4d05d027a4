#pragma once

#include "bisect/driver/bisection.hpp"
#include "bisect/matrix/nightly.hpp"

namespace membisect {

struct FollowUp {
  std::optional<BisectOptions> options;
  std::string note;  // why there is no search, or what it cannot put back as it was
};

/// The search between the last good night of a cell's regression and its last night, each exactly as it was
/// resolved then.
FollowUp follow_up_on(const Cell& cell, const CellReport& report, const MatrixSettings& settings,
                      Store& store, Progress& progress);

}  // namespace membisect
