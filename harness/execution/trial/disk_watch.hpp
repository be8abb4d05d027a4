#pragma once

#include "harness/execution/trial/trial_plan.hpp"

namespace membisect {

// The probe cannot report a full disk, and a series with holes must not be judged. Nor is it a release's
// fault when it cannot print or save. Both of these throw Failure.

/// For while the trial runs, as it may remove what filled the disk.
void require_free_disk(const TrialPlan& plan);

/// For after a crash, which a quota or one very large file may have caused.
void require_other_cause(const TrialPlan& plan);

}  // namespace membisect
