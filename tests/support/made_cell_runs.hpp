#pragma once

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "model/matrix.hpp"

namespace membisect {

/// A flat night, that many days after the first of January 2026.
inline CellRun night_on(int day, Bytes peak, Metric metric = Metric::host_heap) {
  constexpr std::time_t new_year = 1'767'225'600;
  return {
      .id = fmt::format("{:x}", day),
      .time = fmt::format("{:%Y-%m-%dT%H:%M:%S}.000000Z", fmt::gmtime(new_year + std::time_t{86'400} * day)),
      .verdict = Verdict::flat,
      .reason = "nothing was still climbing by 1.0 MiB or more after 200 steps in 1 min 2 s",
      .steps = 200,
      .seconds = 62,
      .figures = {{metric, peak}}};
}

}  // namespace membisect
