#pragma once

#include "harness/inspect/snapshot/snapshot.hpp"
#include "model/inspection.hpp"

namespace membisect::snapshot {

Inspection inspect(const Snapshot& snapshot, Bytes min_growth);

/// Adds what it needs beyond what `against` does.
void compare(Inspection& inspection, const SnapshotSummary& against, Bytes min_growth);

}  // namespace membisect::snapshot
