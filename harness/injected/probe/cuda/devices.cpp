#include "harness/injected/probe/cuda/devices.hpp"

#include "harness/injected/probe/series_file.hpp"

namespace membisect::probe {

constinit Devices devices;

std::int64_t Devices::allocated() const {
  std::int64_t sum = 0;
  for (std::size_t index = 0; any_in_use && index < all.size(); ++index) sum += all[index].allocated.live();
  return sum;
}

void Devices::record_all() {
  for (std::int64_t index = 0; any_in_use && index < std::ssize(all); ++index) {
    Device& device = all[index];
    if (!device.is_measured) continue;
    const bool has_answer = device.has_answer.exchange(false);
    record("device", {index, device.allocated.live(), device.allocated.take_peak(),
                      device.allocated.take_low(), device.reserved.live(), device.reserved.take_peak(),
                      device.retries, device.refusals, has_answer ? device.nccl_bytes : -1});
    if (!has_answer) continue;
    record("asked", {device.reserved_when_asked, device.total_use});
    for (const GpuUse& use : std::span(device.uses).first(device.use_count)) {
      if (use.bytes >= 0) record("use", {use.pid, use.bytes});
    }
  }
}

void Devices::forget_after_fork() {
  any_in_use = false;
  pinned_blocks.unlock_after_fork();
  for (Device& device : all) device.is_measured = false;
}

}  // namespace membisect::probe
