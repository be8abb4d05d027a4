#pragma once

#include <string>

#include "model/trial.hpp"

namespace membisect {

struct GeneratedSeries {
  std::string family;
  bool leaks = false;
  Trial trial;
};

/// One of the families in docs/verdicts.md, in turn, with sizes and lengths drawn from the seed.
GeneratedSeries generate_series(unsigned seed);

}  // namespace membisect
