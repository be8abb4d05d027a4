#pragma once

#include "harness/inspect/snapshot/allocation_history.hpp"

namespace membisect::snapshot {

/// Something that happens once in each pass of a loop, all through a trace.
struct Steps {
  std::vector<Moment> starts;
  StackId marker = 0;  // the allocation that marks them, unless the optimizer does
  bool by_optimizer = false;
  bool may_be_layers = false;  // nothing shows that the loop is outside the model
};

/// No starts when nothing repeats.
Steps steps_in(const Snapshot& snapshot, const Device& device);

}  // namespace membisect::snapshot
