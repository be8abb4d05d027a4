#pragma once

#include "model/results.hpp"

namespace membisect {

/// What each process did on each card where it had a context.
std::vector<CardSummary> cards_in(const Series& series);

}  // namespace membisect
