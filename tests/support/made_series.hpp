#pragma once

#include <functional>

#include "model/trial.hpp"

namespace membisect {

using BytesAt = std::function<Bytes(std::int64_t step)>;

enum class Sampling : std::uint8_t { every_step, thinned };  // the latter as the probe does

/// Appends a loop at train.py:`line` to the trial's one process, a step every 10 ms.
inline void add_loop(Trial& trial, std::int64_t line, std::int64_t steps, const BytesAt& heap,
                     Bytes transient = 0, Sampling sampling = Sampling::every_step) {
  if (trial.series.processes.empty())
    trial.series.processes.push_back({.pid = 1, .python_version = "3.12.1"});
  ProcessSeries& process = trial.series.processes[0];
  process.loops[line] = {LoopKind::user, "train.py", "<module>", line, steps};
  for (std::int64_t step = 0, stride = 1; step < steps; step += stride) {
    trial.seconds += 0.01 * static_cast<double>(stride);
    if (sampling == Sampling::thinned) stride = std::max<std::int64_t>(1, step / 64);
    const Bytes bytes = heap(step);
    process.samples.push_back({.time = trial.seconds,
                               .loop = line,
                               .iteration = step,
                               .entry = 1,
                               .heap = bytes,
                               .heap_peak = bytes + transient});
  }
}

inline BytesAt climbing(Bytes rate) {
  return [rate](std::int64_t step) { return mib + rate * step; };
}

inline Trial made_trial(std::int64_t steps, const BytesAt& heap, Bytes transient = 0,
                        Sampling sampling = Sampling::every_step) {
  Trial trial;
  add_loop(trial, 10, steps, heap, transient, sampling);
  return trial;
}

inline Trial leaking(Bytes rate, std::int64_t steps = 100) { return made_trial(steps, climbing(rate)); }

/// Gives each sample of the process those gauges on device 0, a GPU of `memory`.
inline void add_gpu(ProcessSeries& process, Bytes memory,
                    const std::function<DeviceSample(std::int64_t step)>& gauges,
                    const std::string& uuid = "GPU-0") {
  for (Sample& sample : process.samples) {
    DeviceSample device = gauges(sample.iteration);
    device.allocated_peak = std::max(device.allocated_peak, device.allocated);
    device.reserved_peak = device.reserved = std::max(device.reserved, device.allocated_peak);
    process.gpus[device.index] = {memory, uuid, "GPU of " + format_size(memory)};
    sample.devices.push_back(device);
  }
}

}  // namespace membisect
