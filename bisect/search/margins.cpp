#include "bisect/search/margins.hpp"

#include <algorithm>

namespace membisect {
namespace {

/// The spread of a few runs says little about the noise, so a gap must be that many times as large.
double spreads_needed(std::size_t runs) {
  if (runs <= 3) return runs == 3 ? 3 : 20;
  return runs <= 5 ? 2 : runs <= 7 ? 1 : 0.5;
}

}  // namespace

double spread_of(const std::vector<double>& figures) {
  const auto [least, most] = std::ranges::minmax(figures);
  return most - least;
}

Gap gap_between(const Levels& levels, const Margin& margin) {
  if (levels.good.empty() || levels.bad.empty()) return Gap::none;
  const double top = std::ranges::max(levels.good);
  const double bottom = std::ranges::min(levels.bad);
  if (margin.is_wide(top, bottom)) return Gap::clear;
  if (!margin.least) return Gap::none;
  const auto is_above = [&](double figure) { return figure - top >= static_cast<double>(*margin.least); };
  const std::size_t runs = std::min(levels.good.size(), levels.bad.size());
  const double noise = std::max(spread_of(levels.good), spread_of(levels.bad));
  if (is_above(bottom) && static_cast<int>(runs) >= margin.least_runs &&
      bottom - top >= spreads_needed(runs) * noise)
    return Gap::clear;
  std::size_t wide = 0;
  std::size_t outliers = 0;
  for (const double figure : levels.bad) {
    if (!margin.heeds_outliers || !is_above(figure)) continue;
    wide += margin.is_wide(top, figure) ? 1 : 0;
    const bool stands_out = runs >= 3 && figure - top >= spreads_needed(2) * spread_of(levels.good);
    outliers += margin.is_wide(top, figure) || stands_out ? 1 : 0;
  }
  if (runs >= 6 && 2 * outliers >= levels.bad.size()) return Gap::flaky;
  if (wide > 0 || (margin.is_steady && outliers > 0 && !is_above(bottom))) return Gap::sporadic;
  return is_above(bottom) ? Gap::unproven : Gap::none;
}

}  // namespace membisect
