#pragma once

#include "harness/environments/spec/config_file.hpp"

namespace membisect {

/// One workload in one environment.
struct Cell {
  std::string workload;
  std::string env;  // as an ENV would say it, with the axes' values
  std::string id;   // for command lines, files and CI's artifacts
  EnvSpec spec;
  std::string problem;  // why the ENV means nothing on this machine, such as a venv that only a runner has
};

/// Workloads times environments times axes, without the exclusions. Throws UsageError.
std::vector<Cell> cells_of(const Config& config);

}  // namespace membisect
