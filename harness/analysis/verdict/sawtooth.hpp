#pragma once

#include <optional>
#include <span>
#include <vector>

#include "model/finding.hpp"

namespace membisect {

/// A rise that was made a step at a time.
struct Ramp {
  Reading foot;
  Reading top;
  std::size_t readings = 0;

  [[nodiscard]] Bytes height() const { return top.bytes - foot.bytes; }
  [[nodiscard]] double rate() const {
    return static_cast<double>(height()) / static_cast<double>(top.step - foot.step);
  }
};

/// Nothing when the readings rise in a jump or two, as when a variable is first bound, or do not rise.
std::optional<Ramp> ramp_through(std::span<const Reading> readings);

/// The ramps that each ended in a fall, if they are too long or too many to be chance.
std::vector<Ramp> rises_of(const std::vector<Reading>& readings);

}  // namespace membisect
