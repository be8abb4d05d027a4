#pragma once

#include <string>

#include "harness/system/files.hpp"
#include "model/trial.hpp"

namespace membisect {

// A stored trial is reused only for the same question and the same inputs. The question is known before the
// run. The inputs are the files that the trial turned out to read, so that an unrelated file in the folder,
// such as the last run's output, does not throw every trial away.

/// `place` stands for the machine, the image and the declared data.
std::string question_of(const Workload& workload, const Lock& lock, const Limits& limits,
                        const std::string& place);

/// The state of each file that the trial read, by path. One that changed after `started` never matches again.
Settings stamp_inputs(const Workload& workload, const Series& series, fs::file_time_type started,
                      const std::vector<fs::path>& ignored);

/// The first input that is no longer as it was stamped, or nothing.
std::string changed_input(const Workload& workload, const Settings& stamps);

}  // namespace membisect
