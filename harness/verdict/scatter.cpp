#include "harness/verdict/scatter.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace membisect {
namespace {

using Readings = std::span<const Reading>;

/// Kendall's statistic, in standard deviations from what readings in a random order give.
double upward_order(Readings readings) {
  double balance = 0;
  for (std::size_t later = 1; later < readings.size(); ++later) {
    for (const Reading& earlier : readings.first(later))
      balance += earlier.bytes < readings[later].bytes ? 1 : earlier.bytes > readings[later].bytes ? -1 : 0;
  }
  const auto count = static_cast<double>(readings.size());
  return balance / std::sqrt(count * (count - 1) * (2 * count + 5) / 18);
}

/// The slope of the line beneath all the readings that is highest at their middle step.
double slope_beneath(Readings readings) {
  std::vector<Reading> hull;
  const auto slope = [](const Reading& from, const Reading& to) {
    return static_cast<double>(to.bytes - from.bytes) / static_cast<double>(to.step - from.step);
  };
  for (const Reading& reading : readings) {
    while (hull.size() >= 2 && slope(hull[hull.size() - 2], hull.back()) >= slope(hull.back(), reading))
      hull.pop_back();
    hull.push_back(reading);
  }
  const auto after =
      std::ranges::upper_bound(hull, (readings.front().step + readings.back().step) / 2, {}, &Reading::step);
  return slope(*std::prev(after), *after);
}

Readings from_step(Readings readings, std::int64_t step) {
  return {std::ranges::lower_bound(readings, step, {}, &Reading::step), readings.end()};
}

/// Whether it goes down about as often as up, which neither a ramp nor a sawtooth does.
bool scatters(Readings readings, double rise) {
  std::vector<double> falls;
  for (std::size_t at = 1; at < readings.size(); ++at) {
    if (readings[at].bytes < readings[at - 1].bytes)
      falls.push_back(static_cast<double>(readings[at - 1].bytes - readings[at].bytes));
  }
  return 3 * falls.size() >= readings.size() && 8 * median(falls) >= rise;
}

}  // namespace

std::optional<Trend> trend_under_scatter(const std::vector<Reading>& readings,
                                         const std::vector<Reading>& lows) {
  constexpr std::size_t fewest = 40;
  if (readings.size() < fewest) return std::nullopt;
  const std::int64_t steps = readings.back().step;
  const Readings settled = from_step(readings, std::max<std::int64_t>(2, steps / 10));
  const Readings late = from_step(readings, steps / 2);
  if (late.size() < fewest / 2) return std::nullopt;
  const double rate = slope_beneath(Readings(lows).last(settled.size()));
  const double rise = rate * static_cast<double>(steps);
  if (rate <= 0 || !scatters(settled, rise) || upward_order(settled) < 3.5) return std::nullopt;
  // A cache that filled early has that order too, but nothing rises in the second half.
  const double lately = slope_beneath(Readings(lows).last(late.size())) / rate;
  if (lately < 0.3) return std::nullopt;
  const bool is_steady = lately > 0.6 && upward_order(late) > 1;
  return Trend{is_steady ? Shape::linear : Shape::unsettled, std::llround(rise), is_steady ? rate : 0, 0};
}

}  // namespace membisect
