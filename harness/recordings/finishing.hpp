#pragma once

#include <map>
#include <optional>

#include "harness/injected/recording_format/events.hpp"

namespace membisect::recording {

/// What the run has shown that the recorder could not know.
struct StepChoice {
  Number process = 0;              // the one that ran the step loop, by pid
  std::map<Number, Number> loops;  // that loop's id in each process that has it
  std::optional<Number> most_steps;
};

/// Makes a recording of what the recorder wrote. It keeps the processes that are ranks, turns one loop's
/// marks into steps, and leaves out a last step that is not whole. Throws Unreadable.
void finish_recording(const std::string& raw, const StepChoice& choice, const std::string& finished);

}  // namespace membisect::recording
