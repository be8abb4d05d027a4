#pragma once

#include <sys/types.h>

#include <map>
#include <vector>

#include "model/units.hpp"

namespace membisect {

/// Those that this process may run on, or fewer if its control group allows less of their time.
std::size_t usable_cores();

/// Learns what trials take of this machine, and so how many of them it can run at once.
class MachineLoad {
 public:
  /// `memory` is what is free before any trial runs.
  explicit MachineLoad(Bytes memory) : memory_(memory) {}

  /// Call it often, with the worker of each trial that runs here. False when they are too large to go on
  /// together.
  bool watch(const std::vector<pid_t>& workers);

  /// For good, as when the program insists on its own port.
  void stop_sharing() { may_share_ = false; }

  [[nodiscard]] std::size_t cores() const { return cores_; }

  /// How many fit into half of the memory.
  [[nodiscard]] std::size_t room_in_memory() const;

  /// How many of those find free cores too.
  [[nodiscard]] std::size_t room() const;

  /// Whether trials have run together, and slowed each other down.
  [[nodiscard]] bool has_been_contended() const;

 private:
  struct Sharing {
    Seconds time = 0;
    Bytes resident = 0;
    Bytes counted_twice = 0;
  };

  Bytes memory_of(pid_t worker, const std::vector<pid_t>& processes);
  [[nodiscard]] double trials_at_full_speed() const;

  Bytes memory_;
  std::size_t cores_ = usable_cores();
  Seconds next_look_ = 0;
  Bytes largest_ = 1;
  std::map<pid_t, Sharing> sharing_;  // by worker
  double looks_ = 0;
  double own_threads_ = 0;  // that were ready to run, for each trial, summed over the looks
  double other_threads_ = 0;
  bool may_share_ = true;
  bool has_shared_ = false;
};

}  // namespace membisect
