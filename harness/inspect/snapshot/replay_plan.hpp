#pragma once

#include <functional>

#include "harness/injected/recording_format/events.hpp"
#include "harness/inspect/snapshot/snapshot.hpp"

namespace membisect::snapshot {

struct ReplayPlan {
  std::string allocator_settings;
  std::vector<std::pair<Address, Bytes>> segments;  // that the allocator should ask for, in order
  std::vector<std::string> notes;
};

/// Gives `write` the events of one rank that ask the allocator for what the trace did. Throws Refused.
ReplayPlan plan_replay(const Snapshot& snapshot, const std::function<void(recording::Event)>& write);

}  // namespace membisect::snapshot
