#pragma once

#include <deque>

#include "model/matrix.hpp"

namespace membisect {

/// By how much one cell's peaks differ from night to night when nothing is wrong.
class Noise {
 public:
  /// Takes in two nights between which no regression came or went.
  void learn(const CellRun& earlier, const CellRun& later);

  /// Takes in the gaps between a night's two trials.
  void learn(const CellRun& cell_run);

  /// By how much a peak may exceed `reference` and still be like it.
  [[nodiscard]] Bytes margin(Metric metric, Bytes reference, double tolerance) const;

 private:
  struct Sample {
    std::deque<double> steps;  // the latest differences, as shares
    std::size_t count = 0;
    double widest_gap = 0;

    [[nodiscard]] double deviation() const;
  };

  void add(Metric metric, double step);

  std::array<Sample, all_metrics.size()> samples_;
};

}  // namespace membisect
