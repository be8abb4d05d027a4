#pragma once

#include <optional>

#include "model/finding.hpp"
#include "model/series.hpp"

namespace membisect {

struct Peak {
  Bytes total = 0;
  Bytes own = 0;  // without what imports cost, and for `host.pss` without the pages of files
  std::optional<std::int64_t> rank;
  bool in_worker = false;
  std::optional<std::int64_t> device;
};

/// The high-water mark that one sample reports, on its fullest device.
std::optional<Peak> peak_in(const Sample& sample, Metric metric);

/// The high-water mark of the highest process, or for `host.pss` of the tree. Nothing when it was not
/// measured.
std::optional<Peak> peak_of(const Series& series, Metric metric);

/// The heap that importing libraries took, in the process where it took most.
std::optional<Bytes> import_cost(const Series& series);

}  // namespace membisect
