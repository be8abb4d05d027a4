#pragma once

#include "model/trial.hpp"

namespace membisect {

/// How a run on a virtual GPU with other guesses ended or held memory otherwise than the `first`, such as "it
/// ran out of memory". Empty when the first one's verdict stands.
std::string other_behaviour_in(const Trial& other, const Trial& first, const std::string& step_loop);

/// Why nothing can be concluded, if a guess steered the program.
std::optional<std::string> steering_guess_in(const Series& series);

}  // namespace membisect
