#pragma once

#include "model/results.hpp"

namespace membisect {

/// One metric of one rank, in the original run and in its replay.
struct Agreement {
  Metric metric = Metric::cpu_tensors;
  std::optional<std::int64_t> rank;
  Bytes original_peak = 0;
  Bytes replay_peak = 0;
  std::int64_t worst_step = 0;  // at whose start the two differ most
  Bytes original_at_worst = 0;
  Bytes replay_at_worst = 0;
  bool is_close = true;
};

struct RecordResult {
  std::string file;  // empty when none was written
  std::string problem;
  Bytes bytes = 0;
  std::int64_t steps = 0;
  std::string step;
  std::int64_t ranks = 0;
  std::int64_t calls = 0;
  bool can_repeat = false;
  std::vector<std::pair<std::string, std::string>> gaps;  // what was not captured, and what stands in for it
  ResolvedEnv environment;
  Trial original;
  std::optional<Trial> replay;
  std::vector<Agreement> agreements;
};

}  // namespace membisect
