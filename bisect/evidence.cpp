#include "bisect/evidence.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace membisect {

void add_evidence(BisectResult& result, TrialSummary summary, const Measured* measured, Progress& progress) {
  if (measured != nullptr) {
    summary.trial = measured->trial.id;
    summary.cached = measured->cached;
    summary.origin = measured->trial.series.origin;
    ++(measured->cached ? result.trials_cached : result.trials);
  }
  constexpr std::size_t longest_detail = 240;
  std::string detail = summary.detail.size() > longest_detail
                           ? summary.detail.substr(0, longest_detail) + "..."
                           : summary.detail;
  std::ranges::replace(detail, '\n', ' ');
  progress.note(fmt::format("{}: {}, {}{}", summary.result, summary.environment, detail,
                            summary.cached ? " (stored)" : ""));
  result.evidence.push_back(std::move(summary));
}

}  // namespace membisect
