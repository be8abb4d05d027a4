#include "bisect/matrix/noise.hpp"

#include <algorithm>
#include <cmath>

namespace membisect {
namespace {

/// What is assumed of a metric before a cell has a history.
struct Assumption {
  Bytes least;  // no smaller rise is a regression
  double deviation;
};

// Tensor bytes repeat exactly and the heap nearly. PyTorch reserves in segments of 20 MiB. The others depend
// on timing, such as how many batches a loader has ready, and on what malloc happens to keep.
constexpr std::array<Assumption, all_metrics.size()> assumptions{{{mib, 0},
                                                                  {32 * mib, 0.01},
                                                                  {128 * mib, 0.05},
                                                                  {32 * mib, 0.1},
                                                                  {mib, 0},
                                                                  {2 * mib, 0.01},
                                                                  {128 * mib, 1},
                                                                  {32 * mib, 0.1},
                                                                  {32 * mib, 0.1}}};

constexpr std::size_t nights_remembered = 30;
constexpr std::size_t fewest_steps = 4;
constexpr double deviations_allowed = 4;

}  // namespace

void Noise::add(Metric metric, double step) {
  Sample& sample = samples_.at(static_cast<std::size_t>(metric));
  sample.steps.push_back(step);
  if (++sample.count > nights_remembered) sample.steps.pop_front();
  if (sample.count < fewest_steps) return;
  // Around their median, so that a creep is no noise; and their upper quartile, so that one improvement is
  // none.
  std::vector<double> steps(sample.steps.begin(), sample.steps.end());
  const auto ranked = [&](std::size_t rank) {
    std::ranges::nth_element(steps, steps.begin() + static_cast<std::ptrdiff_t>(rank));
    return steps[rank];
  };
  const double drift = ranked(steps.size() / 2);
  for (double& one : steps) one = std::abs(one - drift);
  constexpr double quartile_of_normal = 1.15;
  sample.deviation = ranked(3 * (steps.size() - 1) / 4) / quartile_of_normal;
}

void Noise::learn(const Night& earlier, const Night& later) {
  for (const Figure& figure : later.figures) {
    const auto before = static_cast<double>(earlier.peak(figure.metric).value_or(0));
    const auto now = static_cast<double>(figure.peak.value_or(0));
    if (before <= 0 || now <= 0) continue;
    add(figure.metric, std::log(now / before));
    if (figure.spread > 0) add(figure.metric, std::log1p(static_cast<double>(figure.spread) / now));
  }
}

Bytes Noise::margin(Metric metric, Bytes reference, double tolerance) const {
  const Sample& sample = samples_.at(static_cast<std::size_t>(metric));
  const Assumption& assumed = assumptions.at(static_cast<std::size_t>(metric));
  const double fading = static_cast<double>(fewest_steps) / static_cast<double>(fewest_steps + sample.count);
  const double share =
      std::max(tolerance, deviations_allowed * std::max(sample.deviation, fading * assumed.deviation));
  return std::max<Bytes>(assumed.least, std::llround(share * static_cast<double>(reference)));
}

}  // namespace membisect
