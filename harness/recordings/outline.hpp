#pragma once

#include "harness/injected/recording_format/events.hpp"

namespace membisect::recording {

struct RankOutline {
  Number steps = 0;    // whole ones
  Repeat repeat;       // its end is 0 when no steps are steady
  Repeat last_period;  // the shortest such stretch
};

struct Outline {
  Header header;
  std::vector<RankOutline> ranks;
  Number calls = 0;
  bool is_cut_short = false;

  [[nodiscard]] Number steps() const;
  [[nodiscard]] bool can_repeat() const { return ranks.at(0).repeat.end > 0; }
};

/// Checks a finished recording from end to end, and finds its steady steps. Throws Unreadable.
Outline outline_of(const std::string& path);

}  // namespace membisect::recording
