#include "model/series.hpp"

namespace membisect {

std::string Loop::place() const { return path + ":" + std::to_string(line); }

std::string Loop::identity() const { return kind == LoopKind::user ? place() : path + ":" + function; }

}  // namespace membisect
