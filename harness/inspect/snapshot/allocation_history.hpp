#pragma once

#include <algorithm>

#include "harness/inspect/snapshot/snapshot.hpp"

namespace membisect::snapshot {

/// A place in a device's trace: before the entry of that index.
using Moment = std::int64_t;

struct Allocation {
  Address address = 0;
  Bytes requested = 0;
  Pool pool;
  StackId stack = 0;
  Moment born = -1;  // the entry that made it, or -1 when it is older than the trace
  Moment freed = 0;  // the entry that freed it, or the trace's length
  Bytes block = 0;   // its block's size, which is known when it lasts to the end

  [[nodiscard]] bool is_live_at(Moment moment) const { return born < moment && moment <= freed; }
};

/// A trace covers only the end of most runs. The state at its start is found by undoing it from the end.
struct AllocationHistory {
  std::vector<Segment> start;  // by address, without blocks
  std::vector<Allocation> allocations;
  std::vector<std::size_t> allocation_of;  // for each entry that makes or frees one
  std::vector<Bytes> requested;            // at each moment, the end included
  std::vector<Bytes> reserved;
  std::int64_t mismatches = 0;      // between the trace and the final segments
  std::optional<Moment> fatal_oom;  // one after which nothing more was allocated
  bool allocates = false;           // else the trace shows nothing of the peak
  Moment peak = 0;                  // of the requested bytes

  [[nodiscard]] Bytes peak_reserved() const { return std::ranges::max(reserved); }
  [[nodiscard]] bool is_complete() const { return allocates && start.empty() && mismatches == 0; }
};

AllocationHistory history_of(const Device& device);

}  // namespace membisect::snapshot
