#pragma once

#include "model/inspection.hpp"
#include "workloads/snapshot/snapshot.hpp"

namespace membisect::snapshot {

Inspection inspect(const Snapshot& snapshot, Bytes min_growth);

/// Adds what it needs beyond what `against` does.
void compare(Inspection& inspection, const SnapshotSummary& against, Bytes min_growth);

}  // namespace membisect::snapshot
