#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "model/finding.hpp"

namespace membisect {

/// With fewer readings than this, a climb cannot be told from a warm-up.
constexpr std::size_t fewest_readings = 5;

struct Trend {
  Shape shape = Shape::linear;
  Bytes bytes = 0;
  double rate = 0;  // bytes a step, when linear
  std::int64_t onset = 0;
};

/// How the memory that is never given back grows, or nothing when it does not. Steps must increase.
std::optional<Trend> trend_of(const std::vector<Reading>& readings);

/// The typical rise a step of that memory between two steps, whatever its shape.
double rate_between(const std::vector<Reading>& readings, std::int64_t first, std::int64_t last);

double median(std::vector<double> values);

}  // namespace membisect
