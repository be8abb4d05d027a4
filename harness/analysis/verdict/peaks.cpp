#include "harness/analysis/verdict/peaks.hpp"

#include <algorithm>

namespace membisect {
namespace {

std::optional<Peak> peak_on_devices(const Sample& sample, Metric metric) {
  auto figure =
      metric == Metric::cuda_allocated ? &DeviceSample::allocated_peak : &DeviceSample::reserved_peak;
  if (metric == Metric::cuda_external) figure = &DeviceSample::external;
  const auto fullest = std::ranges::max_element(sample.devices, {}, figure);
  if (fullest == sample.devices.end() || (*fullest).*figure == unmeasured) return std::nullopt;
  return Peak{.total = (*fullest).*figure, .own = (*fullest).*figure, .device = fullest->index};
}

void raise_to_tree(Peak& peak, const Series& series) {
  Bytes imports = 0;
  for (const ProcessSeries& process : series.processes) {
    if (process.forked_from == 0 && !process.samples.empty())
      imports += process.samples.back().import_anonymous;
  }
  for (const TreeSample& sample : series.tree) {
    peak = {std::max(peak.total, sample.pss), std::max(peak.own, sample.private_pss - imports)};
  }
}

}  // namespace

std::optional<Peak> peak_in(const Sample& sample, Metric metric) {
  if (is_on_device(metric)) return peak_on_devices(sample, metric);
  if (metric == Metric::host_heap) return Peak{sample.heap_peak + sample.import_heap, sample.heap_peak};
  if (metric == Metric::host_reserved) {
    if (sample.reserved == unmeasured) return std::nullopt;
    const Bytes own = std::max(sample.reserved - sample.import_heap, sample.heap_peak);
    return Peak{own + sample.import_heap, own};
  }
  const Bytes total = sample.*info_of(metric).peak;
  if (total == unmeasured) return std::nullopt;
  return Peak{total, metric == Metric::host_pss ? total - sample.import_anonymous : total};
}

std::optional<Peak> peak_of(const Series& series, Metric metric) {
  std::optional<Peak> highest;
  Bytes total = 0;
  for (const ProcessSeries& process : series.processes) {
    for (const Sample& sample : process.samples) {
      auto peak = peak_in(sample, metric);
      if (!peak) continue;
      total = std::max(total, peak->total);
      if (process.rank >= 0) peak->rank = process.rank;
      peak->in_worker = process.is_worker;
      if (!highest || peak->own > highest->own) highest = peak;
    }
  }
  if (!highest) return std::nullopt;
  highest->total = total;
  if (metric == Metric::host_pss) raise_to_tree(*highest, series);
  for (const TreeSample& sample : series.tree) {
    if (metric == Metric::host_shared && sample.shared > highest->own)
      highest = Peak{sample.shared, sample.shared};
  }
  return highest;
}

std::optional<Bytes> import_cost(const Series& series) {
  std::optional<Bytes> cost;
  for (const ProcessSeries& process : series.processes) {
    if (process.python_version.empty() || process.samples.empty()) continue;
    cost = std::max(cost.value_or(0), process.samples.back().import_heap);
  }
  return cost;
}

}  // namespace membisect
