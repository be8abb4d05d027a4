#pragma once

#include "model/results.hpp"

namespace membisect {

/// What each process did on each card where it had a context.
std::vector<CardSummary> cards_in(const Series& series);

/// The sentence that says why nothing can be concluded, if a value that a virtual GPU guessed may have
/// steered the program.
std::optional<std::string> steering_guess_in(const Series& series);

}  // namespace membisect
