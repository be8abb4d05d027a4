#include "bisect/matrix/noise.hpp"

#include <algorithm>
#include <cmath>

namespace membisect {
namespace {

constexpr std::size_t nights_remembered = 30;
constexpr std::size_t fewest_steps = 4;
constexpr double deviations_allowed = 4;

}  // namespace

void Noise::add(Metric metric, double step) {
  Sample& sample = samples_.at(static_cast<std::size_t>(metric));
  sample.steps.push_back(step);
  if (++sample.count > nights_remembered) sample.steps.pop_front();
}

double Noise::Sample::deviation() const {
  if (count < fewest_steps) return 0;
  // Around their median, so that a creep is no noise; and their upper quartile, so that one improvement is
  // none.
  std::vector<double> all(steps.begin(), steps.end());
  const auto ranked = [&](std::size_t rank) {
    std::ranges::nth_element(all, all.begin() + static_cast<std::ptrdiff_t>(rank));
    return all[rank];
  };
  const double drift = ranked(all.size() / 2);
  for (double& one : all) one = std::abs(one - drift);
  constexpr double quartile_of_normal = 1.15;
  return ranked(3 * (all.size() - 1) / 4) / quartile_of_normal;
}

void Noise::learn(const CellRun& earlier, const CellRun& later) {
  for (const Figure& figure : later.figures) {
    const auto before = static_cast<double>(earlier.peak(figure.metric).value_or(0));
    const auto now = static_cast<double>(figure.peak.value_or(0));
    if (before <= 0 || now <= 0) continue;
    add(figure.metric, std::log(now / before));
  }
}

void Noise::learn(const CellRun& cell_run) {
  for (const Figure& figure : cell_run.figures) {
    if (figure.spread == 0 || figure.peak.value_or(0) == 0) continue;
    const double gap = std::log1p(static_cast<double>(figure.spread) / static_cast<double>(*figure.peak));
    add(figure.metric, gap);
    double& widest = samples_.at(static_cast<std::size_t>(figure.metric)).widest_gap;
    widest = std::max(widest, gap);
  }
}

Bytes Noise::margin(Metric metric, Bytes reference, double tolerance) const {
  const Sample& sample = samples_.at(static_cast<std::size_t>(metric));
  const NightlyNoise& assumed = info_of(metric).nightly;
  const double fading = static_cast<double>(fewest_steps) / static_cast<double>(fewest_steps + sample.count);
  const double early = std::pow(fading, 1.5) * std::max(assumed.deviation, sample.widest_gap);
  // The deviations are those of logarithms.
  const double share = std::max(
      tolerance, std::expm1(std::min(3.0, deviations_allowed * std::max(sample.deviation(), early))));
  return std::max<Bytes>(assumed.least, std::llround(share * static_cast<double>(reference)));
}

}  // namespace membisect
