#include "harness/verdict/forecast.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace membisect {

std::optional<Forecast> forecast_for(const Finding& climb, const std::vector<Finding>& all,
                                     const Series& series) {
  if (!series.capacity || climb.bytes_per_second.value_or(0) <= 0) return std::nullopt;
  double together = 0;
  for (const Finding& other : all) {
    if (other.metric == climb.metric && other.is_climbing())
      together += static_cast<double>(other.bytes_per_second.value_or(0));
  }
  Bytes in_use = 0;
  std::int64_t descriptors = 0;
  for (const TreeSample& sample : series.tree) in_use = std::max(in_use, sample.private_pss);
  for (const ProcessSeries& process : series.processes) {
    for (const Sample& sample : process.samples) {
      in_use = std::max(in_use, sample.anonymous);
      descriptors = std::max(descriptors, sample.descriptors);
    }
  }
  const Capacity& capacity = *series.capacity;
  Forecast forecast{fmt::format(fmt::runtime(capacity.is_limit ? "the limit of {}" : "the {} of free memory"),
                                format_size(capacity.memory))};
  forecast.seconds = static_cast<double>(std::max<Bytes>(0, capacity.memory - in_use)) / together;
  if (climb.bytes_per_step.value_or(0) <= 0) return forecast;
  const double steps_per_second =
      static_cast<double>(*climb.bytes_per_second) / static_cast<double>(*climb.bytes_per_step);
  if (climb.descriptors_per_step > 0) {
    const Seconds until_none = static_cast<double>(capacity.descriptors - descriptors) /
                               climb.descriptors_per_step / steps_per_second;
    if (until_none < forecast.seconds)
      forecast = {fmt::format("the limit of {} open files", capacity.descriptors), {}, until_none};
  }
  forecast.steps = std::llround(forecast.seconds * steps_per_second);
  return forecast;
}

}  // namespace membisect
