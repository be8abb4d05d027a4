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

}  // namespace membisect
