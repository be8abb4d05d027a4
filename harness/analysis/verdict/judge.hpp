#pragma once

#include <string>

#include "model/results.hpp"

namespace membisect {

struct JudgeOptions {
  Bytes min_growth = mib;
  std::string step_loop;  // judge only this loop
};

/// A pure function of the trial, so that a stored trial can be judged again.
Judgement judge(const Trial& trial, const JudgeOptions& options = {});

/// Words the reason for `grows` or `oom` from the first finding, whose kind a diagnosis can change.
void restate_reason(Judgement& judgement, const Trial& trial);

}  // namespace membisect
