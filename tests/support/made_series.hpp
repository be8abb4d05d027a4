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

/// Epochs of four steps, whose workers keep shared memory that only the tree shows, at every `stride`th step.
inline Trial keeping_shared(Bytes rate, std::int64_t steps, std::int64_t stride = 1) {
  Trial trial;
  ProcessSeries main{.pid = 1, .python_version = "3.11.2"};
  main.loops[1] = {LoopKind::user, "train.py", "<module>", 10, (steps + 3) / 4};
  main.loops[2] = {LoopKind::user, "train.py", "<module>", 11, steps};
  main.loops[2].parent = 1;
  for (std::int64_t step = 0; step < steps; ++step) {
    const auto time = static_cast<double>(step);
    if (step % 4 == 0) main.samples.push_back({.time = time, .loop = 1, .iteration = step / 4, .entry = 1});
    main.samples.push_back({.time = time + 0.1, .loop = 2, .iteration = step, .entry = 1 + step / 4});
    if (step % stride == 0) trial.series.tree.push_back({time + 0.5, gib, gib, gib, 2, rate * step});
  }
  for (Sample& sample : main.samples) sample.shared = 0;
  trial.series.processes = {main, {.pid = 2, .forked_from = 1, .is_worker = true}};
  return trial;
}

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
