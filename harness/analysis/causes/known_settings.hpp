#pragma once

#include "model/finding.hpp"

namespace membisect {

/// A switch that is known to save memory.
struct Setting {
  std::string_view factor;  // "allocator", or "env.NAME"
  std::string_view value;
  std::string_view source;
};

/// Those that the finding's evidence points to, or the factor that a bisect blames.
std::vector<Setting> settings_for(const Finding& finding, const std::string& culprit = "");

}  // namespace membisect
