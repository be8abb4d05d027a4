#pragma once

// What is on a trial's GPUs besides the trial, and what cannot be told from it.

#include <optional>
#include <string>

#include "model/series.hpp"

namespace membisect {

struct Neighbours {
  Bytes bytes = 0;
  std::map<std::int64_t, Bytes> listed;  // by NVML's pid; the rest is of processes that it does not show
  bool may_be_own = false;               // much of that rest came during the trial
};

/// At one of a process's readings of that GPU. Nothing when NVML was not asked then, or did not say.
std::optional<Neighbours> neighbours_at(const DeviceSample& device, const Gpu& gpu, const Series& series);

/// Such as "30.0 GiB was held by process 4242".
std::string describe(const Neighbours& neighbours);

/// Whether some process that used a GPU has too few readings of `cuda.external` to show a trend.
bool lacks_external_readings(const Series& series, const std::string& step_loop = "");

/// The sentence that says so, if memory that NVML gives to no process climbed through a loop.
std::optional<std::string> unattributed_climb_in(const Series& series, const std::string& step_loop);

}  // namespace membisect
