#pragma once

#include <string>

#include "model/trial.hpp"

namespace membisect {

struct GeneratedSeries {
  std::string family;
  bool leaks = false;
  Trial trial;
};

/// One of the 16 families of series, in turn, with sizes and lengths drawn from the seed.
GeneratedSeries generate_series(unsigned seed);

}  // namespace membisect
