#include "harness/analysis/verdict/forecast.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/analysis/verdict/gpu_summary.hpp"

namespace membisect {

namespace {

Forecast until_full(const std::string& resource, Bytes room, double bytes_per_second) {
  return {resource, {}, static_cast<double>(std::max<Bytes>(0, room)) / bytes_per_second};
}

std::optional<Forecast> on_gpu(const Finding& climb, const Series& series) {
  for (const GpuSummary& use : gpus_in(series)) {
    if (use.rank != climb.rank || use.device != climb.device) continue;
    const Bytes in_use = (climb.metric == Metric::cuda_allocated ? use.peak_allocated : use.peak_reserved) +
                         use.peak_external.value_or(0) + use.peak_of_others.value_or(0);
    return until_full(fmt::format("the {} of the {}", format_size(use.gpu.memory), use.gpu.name),
                      use.gpu.memory - in_use, static_cast<double>(*climb.bytes_per_second));
  }
  return std::nullopt;
}

std::optional<Forecast> on_host(const Finding& climb, const std::vector<Finding>& all, const Series& series) {
  if (!series.capacity) return std::nullopt;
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
  Forecast memory =
      until_full(fmt::format(fmt::runtime(capacity.is_limit ? "the limit of {}" : "the {} of free memory"),
                             format_size(capacity.memory)),
                 capacity.memory - in_use, together);
  if (climb.descriptors_per_step <= 0 || climb.bytes_per_step.value_or(0) <= 0) return memory;
  const double per_second = climb.descriptors_per_step * static_cast<double>(*climb.bytes_per_second) /
                            static_cast<double>(*climb.bytes_per_step);
  const Forecast files = until_full(fmt::format("the limit of {} open files", capacity.descriptors),
                                    capacity.descriptors - descriptors, per_second);
  return files.seconds < memory.seconds ? files : memory;
}

}  // namespace

std::optional<Forecast> forecast_for(const Finding& climb, const std::vector<Finding>& all,
                                     const Series& series) {
  if (climb.bytes_per_second.value_or(0) <= 0) return std::nullopt;
  auto forecast = is_on_device(climb.metric) ? on_gpu(climb, series) : on_host(climb, all, series);
  if (forecast && climb.bytes_per_step.value_or(0) > 0)
    forecast->steps = std::llround(*forecast->seconds * static_cast<double>(*climb.bytes_per_second) /
                                   static_cast<double>(*climb.bytes_per_step));
  // A virtual GPU's steps take nothing like a GPU's time.
  if (forecast && series.virtual_reads) forecast->seconds.reset();
  if (forecast && !forecast->seconds && !forecast->steps) return std::nullopt;
  return forecast;
}

}  // namespace membisect
