#pragma once

#include "harness/injected/virtual_gpu/shared_state.hpp"

namespace membisect::virtual_gpu {

enum class Pids : std::uint8_t {
  own,
  of_host,   // as in a container under an older driver
  left_out,  // NVML lists no process
};

/// How the test driver differs from the ideal one. It lies beside the libraries, as these bytes.
struct Habits {
  int nvml_milliseconds = 20;
  std::int64_t context_bytes = std::int64_t{420} << 20;
  Pids pids = Pids::own;
  std::int64_t neighbour_bytes = 0;   // on the first GPU
  bool lists_neighbour = true;        // a newer driver leaves out the processes of other containers
  bool neighbour_comes_late = false;  // it is there only while a trial runs
  bool has_mps = false;
  bool has_mig = false;
  bool has_display_gpu = false;  // NVML's first, and CUDA's last
  bool is_early_535 = false;
};

constexpr const char* habits_file = "habits";
constexpr unsigned neighbour_pid = 4242;

const Habits& habits();

/// What the neighbour holds now.
std::int64_t neighbour_bytes(int gpu);

/// Inside a trial, the state of the processes that run outside any. Else null.
const SharedState* outsiders();

std::int64_t use_by(const Tenant& tenant, int gpu);

}  // namespace membisect::virtual_gpu
