#include "harness/probe/sampler.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "harness/probe/gauges.hpp"
#include "harness/probe/series_file.hpp"

namespace membisect::probe {
namespace {

struct Residency {
  std::int64_t mapped = -1;
  std::int64_t anonymous = -1;
  std::int64_t anonymous_peak = -1;
};

/// Anonymous memory here includes the shared kind, which is no file's either.
Residency read_residency() {
  std::array<char, 4096> status{};
  read_small_file("/proc/self/status", status.data(), status.size());
  const auto figure = [&](const char* label) {
    const char* line = strstr(status.data(), label);
    return line == nullptr ? -1 : next_number(line) * 1024;
  };
  const std::int64_t file_backed = figure("\nRssFile:");
  if (file_backed < 0) return {};
  return {figure("\nVmSize:"), figure("\nVmRSS:") - file_backed, figure("\nVmHWM:") - file_backed};
}

struct ImportCost {
  std::int64_t heap = 0;
  std::int64_t anonymous = 0;
};

SpinLock lock;  // guards all that is not atomic below
std::atomic<bool> sampling{false};
std::atomic<bool> importing{false};
std::atomic<std::int64_t> python_object_bytes{0};
std::atomic<std::int64_t> due_at_time{0};
std::atomic<std::int64_t> due_at_heap{0};
std::int64_t started_at = 0;
std::int64_t peak_before_imports = 0;
ImportCost imported;
ImportCost at_import_start;

std::int64_t own_heap(std::int64_t malloc_bytes) {
  return malloc_bytes + python_object_bytes - imported.heap;
}

ImportCost usage_now() { return {gauges.heap.live() + python_object_bytes, read_residency().anonymous}; }

void write_sample(const Position& position) {
  const int saved_errno = errno;
  const std::int64_t now = monotonic_nanoseconds();
  const std::int64_t heap = own_heap(gauges.heap.live());
  const std::int64_t heap_peak = std::max({own_heap(gauges.heap.take_peak()), heap, peak_before_imports});
  const bool has_tensors = gauges.tensor_hook_hit;
  const Residency residency = read_residency();
  record("sample",
         {now, position.loop, position.iteration, position.entry, has_tensors ? gauges.tensors.live() : -1,
          has_tensors ? gauges.tensors.take_peak() : -1, heap, heap_peak, residency.anonymous,
          residency.anonymous_peak, residency.mapped, imported.heap, imported.anonymous});
  peak_before_imports = 0;
  // Both intervals widen as the run goes on, so the file grows with the logarithm of its length.
  due_at_time = now + std::max<std::int64_t>(50'000'000, (now - started_at) / 128);
  const std::int64_t settled = gauges.heap.settled();
  due_at_heap = std::max<std::int64_t>(due_at_heap, settled + std::max<std::int64_t>(4 << 20, settled / 16));
  errno = saved_errno;
}

}  // namespace

void start_sampling() {
  started_at = monotonic_nanoseconds();
  sampling = true;
}

void stop_sampling() { sampling = false; }

void restart_sampling_after_fork() {
  lock.unlock();
  importing = false;
  started_at = monotonic_nanoseconds();
  // A child that only goes on to exec is not worth a sample.
  due_at_time = started_at + 50'000'000;
}

void sample(const Position& position) {
  if (!sampling) return;
  lock.lock();
  write_sample(position);
  lock.unlock();
}

void sample_if_due() {
  if (!sampling || importing) return;
  if (gauges.heap.settled() < due_at_heap && monotonic_nanoseconds() < due_at_time) return;
  if (!lock.try_lock()) return;
  write_sample({});
  lock.unlock();
}

void set_python_object_bytes(std::int64_t bytes) { python_object_bytes = bytes; }

void begin_import() {
  lock.lock();
  peak_before_imports = std::max(peak_before_imports, own_heap(gauges.heap.take_peak()));
  at_import_start = usage_now();
  importing = true;
  lock.unlock();
}

void end_import() {
  lock.lock();
  if (importing.exchange(false)) {
    const ImportCost now = usage_now();
    imported.heap += now.heap - at_import_start.heap;
    imported.anonymous += now.anonymous - at_import_start.anonymous;
    gauges.heap.take_peak();
  }
  lock.unlock();
}

void cancel_import() { importing = false; }

}  // namespace membisect::probe
