#pragma once

#include "bisect/reduce/shrinker.hpp"

namespace membisect {

/// `keep` is told of the first program that shows the finding, and of each better one. False when the time
/// was up.
bool shrink_recording(const std::filesystem::path& recording, const ReproCase& repro_case,
                      const InterestingnessTest& interestingness, Tester& tester, Seconds deadline,
                      const std::function<void(const PassingCandidate&)>& keep);

}  // namespace membisect
