#include "bisect/search/margins.hpp"

#include <algorithm>

#include "harness/verdict/growth.hpp"

namespace membisect {
namespace {

/// The spread of a few runs says little about the noise, so a gap must be that many times as large.
double spreads_needed(std::size_t runs) {
  if (runs <= 3) return runs == 3 ? 3 : 20;
  return runs <= 5 ? 2 : runs <= 7 ? 1 : 0.5;
}

}  // namespace

bool Margin::is_wide(double good, double bad) const {
  return bad - good >= std::max(static_cast<double>(wide), wide_share * good);
}

// Fragmentation on the host differs by a factor of three between runs of one program.
Margin leak_margin(Metric metric) {
  if (metric == Metric::host_reserved) return {std::nullopt, 128 * mib, 8};
  if (metric == Metric::cuda_reserved) return {32 * mib, 128 * mib, 1, 2};
  if (metric == Metric::cuda_external) return {least_external_growth, least_external_growth, 0.5};
  if (metric == Metric::host_pss) return {least_pss_growth, least_pss_growth, 0.5};
  return {mib, 128 * kib, 0.5, metric == Metric::host_heap ? 3 : 2, counts_live_bytes(metric), true};
}

Margin peak_margin(Metric metric) {
  switch (metric) {
    case Metric::cuda_allocated:
    case Metric::cpu_tensors:
      return {mib, mib, 0.1, 2, true};
    case Metric::host_heap:
      return {mib, 16 * mib, 0.25, 3, true};
    case Metric::cuda_reserved:  // a few more bytes can take another segment of 20 MiB
      return {32 * mib, 128 * mib, 0.25, 2};
    case Metric::cuda_external:
      return {32 * mib, 256 * mib, 0.5};
    case Metric::host_pss:
      return {32 * mib, 128 * mib, 0.5};
    case Metric::host_reserved:
      return {std::nullopt, 128 * mib, 4};
    default:  // how many batches wait in a queue depends on timing
      return {std::nullopt, 64 * mib, 1};
  }
}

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
