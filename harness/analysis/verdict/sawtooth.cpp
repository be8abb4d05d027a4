#include "harness/analysis/verdict/sawtooth.hpp"

#include <algorithm>

namespace membisect {
namespace {

/// Noise makes no ramp this long, though it makes one of four readings in 24 tries.
constexpr std::size_t long_ramp = 12;

double mean(std::span<const Reading> readings) {
  double sum = 0;
  for (const Reading& reading : readings) sum += static_cast<double>(reading.bytes);
  return sum / static_cast<double>(readings.size());
}

}  // namespace

std::optional<Ramp> ramp_through(std::span<const Reading> readings) {
  if (readings.size() < 4) return std::nullopt;
  const Ramp ramp{readings.front(), readings.back(), readings.size()};
  const auto height = static_cast<double>(ramp.height());
  if (height <= 0) return std::nullopt;
  constexpr std::size_t parts = 4;
  const auto part = [&](std::size_t index) {
    const std::size_t first = index * readings.size() / parts;
    return mean(readings.subspan(first, (index + 1) * readings.size() / parts - first));
  };
  for (std::size_t index = 1; index < parts; ++index) {
    if (part(index) - part(index - 1) < 0.1 * height) return std::nullopt;
  }
  return ramp;
}

std::vector<Ramp> rises_of(const std::vector<Reading>& readings) {
  std::vector<Ramp> rises;
  std::size_t foot = 0;
  std::size_t top = 0;
  std::size_t dense = 0;  // readings of consecutive steps; the thinned ones miss short rises
  std::size_t dense_in_rises = 0;
  for (std::size_t at = 1; at < readings.size(); ++at) {
    const bool is_dense = readings[at].step - readings[at - 1].step == 1;
    dense += is_dense ? 1 : 0;
    if (readings[at].bytes > readings[top].bytes) top = at;
    if (2 * readings[at].bytes > readings[top].bytes + readings[foot].bytes) continue;
    if (const auto ramp = ramp_through(std::span(readings).subspan(foot, top - foot + 1))) {
      rises.push_back(*ramp);
      dense_in_rises += is_dense ? at - foot : 0;
    }
    foot = top = at;
  }
  if (rises.size() < 2 || 5 * dense_in_rises < 3 * dense)
    std::erase_if(rises, [](const Ramp& one_rise) { return one_rise.readings < long_ramp; });
  return rises;
}

}  // namespace membisect
