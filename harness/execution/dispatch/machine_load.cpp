#include "harness/execution/dispatch/machine_load.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <sstream>
#include <thread>

#include "harness/execution/trial/tree_memory.hpp"
#include "harness/util/process.hpp"
#include "harness/util/process_tree.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

// More would only try what the search is unlikely to ask.
constexpr double most_trials_at_once = 8;

int ready_threads_in(const std::vector<pid_t>& processes) {
  int count = 0;
  for (const pid_t pid : processes) {
    std::error_code gone;
    for (fs::directory_iterator task(fmt::format("/proc/{}/task", pid), gone), end; task != end;
         task.increment(gone))
      count += contains(try_read_file(task->path() / "stat").value_or(""), ") R ") ? 1 : 0;
  }
  return count;
}

/// Without this one.
int ready_threads_here() {
  std::istringstream fields(try_read_file("/proc/loadavg").value_or(""));
  double average = 0;
  int ready = 1;
  fields >> average >> average >> average >> ready;
  return ready - 1;
}

}  // namespace

std::size_t usable_cores() {
  cpu_set_t set;
  const std::size_t cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1;
  std::istringstream limit(try_read_file("/sys/fs/cgroup/cpu.max").value_or(""));
  std::size_t quota = 0;
  std::size_t period = 0;
  return limit >> quota >> period && period > 0 ? std::clamp<std::size_t>(quota / period, 1, cores) : cores;
}

/// Forked workers share most of their pages. Reading how many is slow, so it is done only where it matters.
Bytes MachineLoad::memory_of(pid_t worker, const std::vector<pid_t>& processes) {
  const Bytes resident = resident_in(processes);
  if (resident < memory_ / 16) return resident;
  Sharing& known = sharing_[worker];
  if (std::abs(resident - known.resident) > known.resident / 4 || monotonic_seconds() > known.time + 10)
    known = {monotonic_seconds(), resident, resident - measure_tree(processes).private_pss};
  return resident - std::max<Bytes>(0, known.counted_twice);
}

bool MachineLoad::watch(const std::vector<pid_t>& workers) {
  if (workers.empty() || monotonic_seconds() < next_look_) return true;
  const Seconds spent = own_processor_time();
  const int all_threads = ready_threads_here();
  Bytes resident = 0;
  int threads = 0;
  for (const pid_t worker : workers) {
    const std::vector<pid_t> processes = descendants_of(worker);
    const Bytes own = memory_of(worker, processes);
    largest_ = std::max(largest_, own);
    resident += own;
    threads += ready_threads_in(processes);
  }
  ++looks_;
  own_threads_ += threads / static_cast<double>(workers.size());
  other_threads_ += std::max(0, all_threads - threads);
  has_shared_ = has_shared_ || workers.size() > 1;
  next_look_ = monotonic_seconds() + std::clamp(100 * (own_processor_time() - spent), 0.05, 0.25);
  // A container's processes and files in memory show only in what is left.
  return workers.size() == 1 || (2 * resident <= memory_ && 4 * available_memory() >= memory_);
}

std::size_t MachineLoad::room_in_memory() const {
  return may_share_ ? static_cast<std::size_t>(std::max<Bytes>(1, memory_ / 2 / largest_)) : 1;
}

double MachineLoad::trials_at_full_speed() const {
  const double looks = std::max(1.0, looks_);
  const double idle =
      std::min(static_cast<double>(cores_), std::thread::hardware_concurrency() - other_threads_ / looks);
  return idle / std::max(1.0, own_threads_ / looks);
}

std::size_t MachineLoad::room() const {
  // A second trial brings the search half a step further, so the two may take up to half as long again.
  const double trials = std::clamp(trials_at_full_speed() + 2.0 / 3, 1.0, most_trials_at_once);
  return std::min(room_in_memory(), static_cast<std::size_t>(trials));
}

bool MachineLoad::has_been_contended() const {
  return has_shared_ && (room_in_memory() < 2 || trials_at_full_speed() < 5.0 / 3);
}

}  // namespace membisect
