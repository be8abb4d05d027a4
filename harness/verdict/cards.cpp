#include "harness/verdict/cards.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace membisect {
namespace {

void raise(std::optional<std::int64_t>& most, std::int64_t figure) {
  if (figure != unmeasured) most = std::max(most.value_or(0), figure);
}

CardSummary summary_of(const ProcessSeries& process, std::int64_t index,
                       const std::set<std::int64_t>& own_pids) {
  CardSummary summary{process.rank >= 0 ? std::optional(process.rank) : std::nullopt, index,
                      process.cards.at(index)};
  for (const Sample& sample : process.samples) {
    const DeviceSample* device = sample.device(index);
    if (device == nullptr) continue;
    summary.peak_allocated = std::max(summary.peak_allocated, device->allocated_peak);
    summary.peak_reserved = std::max(summary.peak_reserved, device->reserved_peak);
    summary.refusals = device->refusals;
    raise(summary.retries, device->retries);
    raise(summary.peak_external, device->external);
    raise(summary.peak_nccl, device->nccl);
    if (device->uses.empty() || !summary.card.nvml_pid) continue;
    Bytes others = 0;
    for (const auto& [pid, bytes] : device->uses) others += own_pids.contains(pid) ? 0 : bytes;
    raise(summary.peak_of_others, others);
  }
  return summary;
}

}  // namespace

std::vector<CardSummary> cards_in(const Series& series) {
  std::set<std::int64_t> own_pids;
  for (const ProcessSeries& process : series.processes) {
    for (const auto& [index, card] : process.cards) own_pids.insert(card.nvml_pid.value_or(process.pid));
  }
  std::vector<CardSummary> summaries;
  for (const ProcessSeries& process : series.processes) {
    for (const auto& [index, card] : process.cards) summaries.push_back(summary_of(process, index, own_pids));
  }
  std::ranges::stable_sort(summaries, {},
                           [](const CardSummary& one) { return std::pair(one.rank, one.device); });
  // A rank's own card is the one where it has the most.
  std::map<std::int64_t, CardSummary> homes;
  for (const CardSummary& one : summaries) {
    if (one.rank && (!homes.contains(*one.rank) || one.peak_allocated > homes[*one.rank].peak_allocated))
      homes[*one.rank] = one;
  }
  for (CardSummary& one : summaries) {
    for (const auto& [rank, home] : homes) {
      if (one.rank && rank != one.rank && home.card.uuid == one.card.uuid &&
          homes.at(*one.rank).card.uuid != one.card.uuid)
        one.intrudes_on = rank;
    }
  }
  return summaries;
}

}  // namespace membisect
