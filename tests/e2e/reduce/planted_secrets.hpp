#pragma once

#include <random>

#include "model/environment.hpp"

namespace membisect {

/// A generated job that passes made-up secrets to the package `picky`, each by another route.
struct PlantedJob {
  StringMap files;
  EnvVars shell;          // variables
  std::string env_items;  // to follow an ENV, each after a comma
  std::vector<std::string> command;
  std::vector<std::string> secrets;
  bool needs_a_real_value = false;
};

/// A job that `breaks_alone` raises an exception with its secrets when it is run as repro.py.
PlantedJob plant_secrets(std::mt19937& random, bool breaks_alone);

}  // namespace membisect
