#pragma once

#include "model/matrix.hpp"

namespace membisect {

/// The metrics in which the cell has ever had a peak, the most telling first.
std::vector<Metric> metrics_to_plot(const CellReport& cell);

enum class TrendSize : std::uint8_t { in_grid, with_axes };

/// An SVG of one metric's peaks over the nights, with the baseline, the limit and the nights that did not
/// pass.
std::string trend_picture(const CellReport& cell, Metric metric, TrendSize size);

}  // namespace membisect
