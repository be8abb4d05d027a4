#pragma once

#include <cstdint>

namespace membisect::probe {

/// NVML can take tens of milliseconds to answer.
enum class Urgency : std::uint8_t {
  when_due,  // only within a small share of the time
  wanted,    // unless questions have cost much already
  needed,
};

/// Asks the driver on which GPUs this process has a context, and NVML who uses them. Neither makes a
/// context. The reserved bytes must be current. Not for calling from malloc, which both of them use.
void ask_about_gpus(Urgency urgency = Urgency::when_due);

/// What NVML lists for this process on that device, or -1 when it does not list its pid.
std::int64_t own_use_of(int device);

/// The bytes that all processes use on the device of this thread's context, or -1 if that is not `device`.
/// It is much quicker than NVML.
std::int64_t total_use_of(int device);

/// Brings the reserved bytes up to date, which empty_cache changes unannounced, and the count of retries.
/// Callers hold Python's lock.
void read_allocator_statistics();

void forget_gpus_after_fork();

}  // namespace membisect::probe
