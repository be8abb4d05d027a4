#include "harness/analysis/verdict/scatter.hpp"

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

/// A shape beneath all the readings fits them the better, the smaller the sum of their heights above it.
struct Fit {
  double gap = 0;
  double slope = 0;
};

/// The best line, which turns level at the step `knee`.
Fit line_beneath(Readings readings, std::int64_t knee) {
  const auto slope = [](const Reading& from, const Reading& to) {
    return static_cast<double>(to.bytes - from.bytes) / static_cast<double>(to.step - from.step);
  };
  std::vector<Reading> hull;
  double steps = 0;
  double bytes = 0;
  for (Reading reading : readings) {
    reading.step = std::min(reading.step, knee);
    steps += static_cast<double>(reading.step);
    bytes += static_cast<double>(reading.bytes);
    if (!hull.empty() && hull.back().step == reading.step) {
      if (hull.back().bytes <= reading.bytes) continue;
      hull.pop_back();
    }
    while (hull.size() >= 2 && slope(hull[hull.size() - 2], hull.back()) >= slope(hull.back(), reading))
      hull.pop_back();
    hull.push_back(reading);
  }
  const auto count = static_cast<double>(readings.size());
  const auto after =
      std::ranges::upper_bound(hull, static_cast<std::int64_t>(steps / count), {}, &Reading::step);
  if (after == hull.end()) return {bytes - count * static_cast<double>(hull.back().bytes)};
  const double rate = slope(*std::prev(after), *after);
  return {bytes - count * static_cast<double>(after->bytes) -
              rate * (steps - count * static_cast<double>(after->step)),
          rate};
}

double gap_to_level(Readings readings) { return line_beneath(readings, readings.front().step).gap; }

double gap_to_jump(Readings readings) {
  double least = gap_to_level(readings);
  for (std::size_t at = 1; at < readings.size(); at += 1 + readings.size() / 256)
    least = std::min(least, gap_to_level(readings.first(at)) + gap_to_level(readings.subspan(at)));
  return least;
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
  if (settled.size() < fewest / 2) return std::nullopt;
  const Readings floor = Readings(lows).last(settled.size());
  const Fit line = line_beneath(floor, steps);
  const double rise = line.slope * static_cast<double>(steps);
  if (line.slope <= 0 || line.gap <= 0 || !scatters(settled, rise) || upward_order(floor) < 1.5)
    return std::nullopt;
  // The logarithm of how much likelier the line is, were the heights exponential.
  const auto lead_over = [&](double gap) { return (gap / line.gap - 1) * static_cast<double>(floor.size()); };
  if (lead_over(gap_to_level(floor)) < 7) return std::nullopt;
  // One table, or a cache that fills, raises the floor too. With a choice of steps they fit a little better
  // by chance.
  double lead = lead_over(gap_to_jump(floor));
  for (const int tenths : {4, 6, 7})
    lead = std::min(lead, lead_over(line_beneath(floor, steps * tenths / 10).gap));
  if (lead < -8) return std::nullopt;
  const bool is_steady = lead > -2.5;
  return Trend{is_steady ? Shape::linear : Shape::unsettled, std::llround(rise), is_steady ? line.slope : 0,
               0};
}

}  // namespace membisect
