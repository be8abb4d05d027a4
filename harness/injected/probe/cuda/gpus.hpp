#pragma once

namespace membisect::probe {

/// Asks the driver on which GPUs this process has a context, and NVML who uses them. Neither makes a
/// context. It keeps to a small share of the time unless `is_urgent`. Not for calling from malloc, which both
/// of them use.
void ask_about_gpus(bool is_urgent = false);

/// Brings the reserved bytes up to date, which empty_cache changes unannounced, and the count of retries.
/// Callers hold Python's lock.
void read_allocator_statistics();

void forget_gpus_after_fork();

}  // namespace membisect::probe
