#pragma once

#include "model/results.hpp"
#include "reports/bundle/privacy.hpp"

namespace membisect {

/// Finds those among the texts that a recording passes to operators.
void add_secrets_of_recording(const Workload& workload, Secrets& secrets);

/// The recording or snapshot that a workload replays, as a bundle's file. One with private text in it cannot
/// be cleared, and gives only a note.
Reproducer carried_recording(const Workload& workload, const Scrubber& scrub);

}  // namespace membisect
