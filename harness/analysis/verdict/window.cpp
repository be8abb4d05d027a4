#include "harness/analysis/verdict/window.hpp"

#include <algorithm>
#include <cmath>

namespace membisect {
namespace {

const Reading& at_or_after(const std::vector<Reading>& readings, std::int64_t step) {
  const auto found = std::ranges::lower_bound(readings, step, {}, &Reading::step);
  return found == readings.end() ? readings.back() : *found;
}

std::optional<Window> between(const Reading& first, const Reading& last, Bytes growth) {
  return last.step > first.step && growth > 0 ? std::optional(Window{first.step, last.step, growth})
                                              : std::nullopt;
}

std::optional<Window> on_bounded_rise(const std::vector<Reading>& readings, const Trend& trend) {
  const Reading& first = *std::prev(
      std::ranges::upper_bound(readings, std::max(trend.onset, readings[1].step), {}, &Reading::step));
  const Bytes enough = trend.shape == Shape::jump
                           ? trend.bytes / 2
                           : std::min(trend.bytes / 2, std::max(mib, trend.bytes / 16));
  const auto risen = std::ranges::find_if(readings, [&](const Reading& reading) {
    return reading.step > first.step && reading.bytes - first.bytes >= enough;
  });
  if (risen == readings.end()) return std::nullopt;
  const Reading& last =
      at_or_after(readings, risen->step + std::max<std::int64_t>(3, (risen->step - first.step) / 2));
  return between(first, last, std::max(enough, last.bytes - first.bytes));
}

}  // namespace

std::optional<Window> window_on(const std::vector<Reading>& readings, const Trend& trend) {
  if (trend.shape != Shape::linear) return on_bounded_rise(readings, trend);
  const auto growth = [&](const Reading& from, const Reading& to) {
    return std::llround(trend.rate * static_cast<double>(to.step - from.step));
  };
  const auto keeps_to_rate = [&](const Reading& from, const Reading& to) {
    return 3 * std::abs(to.bytes - from.bytes - growth(from, to)) < growth(from, to);
  };
  for (std::int64_t start = 8; trend.onset + start < readings.back().step; start += start / 2) {
    const Reading& first = at_or_after(readings, trend.onset + start);
    const std::int64_t half = std::min(start, (readings.back().step - first.step) / 2);
    const Reading& middle = at_or_after(readings, first.step + half);
    const Reading& last = at_or_after(readings, middle.step + half);
    if (half >= 8 && growth(first, last) >= 256 * kib && keeps_to_rate(first, middle) &&
        keeps_to_rate(middle, last))
      return between(first, last, growth(first, last));
  }
  const Reading& first = at_or_after(
      readings, std::max(trend.onset + (readings.back().step - trend.onset) / 4, readings[1].step));
  return between(first, readings.back(), growth(first, readings.back()));
}

}  // namespace membisect
