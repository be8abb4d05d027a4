#pragma once

#include <vector>

#include "harness/gpu/machine.hpp"
#include "model/environment.hpp"

namespace membisect {

enum class GpuChoice : std::uint8_t { real_if_there, real, virtual_only };

/// Decides what the trials of one command run on. Real and virtual cards are never mixed.
class Placement {
 public:
  Placement() = default;

  /// Gives each ENV's `gpu` its one spelling, and fills in `gpus` and a real `driver`.
  Placement(std::vector<EnvSpec>& specs, GpuChoice choice, Machine machine);

  [[nodiscard]] bool is_virtual() const { return is_virtual_; }

  /// What to tell the user, when the virtual GPU was not asked for.
  [[nodiscard]] const std::string& announcement() const { return announcement_; }

  /// The emptiest of this machine's cards of that kind, at most `gpus` of them.
  [[nodiscard]] std::vector<RealCard> cards_for(const Settings& hardware) const;

  /// Why those factors cannot run, or nothing.
  [[nodiscard]] std::string obstacle_to(const Point& point) const;

 private:
  [[nodiscard]] std::string lack_for(const Settings& hardware) const;
  [[nodiscard]] std::string name_for(const std::string& spelling, const std::vector<EnvSpec>& specs) const;

  Machine machine_;
  bool is_virtual_ = false;
  std::string announcement_;
};

/// "a100-80gb" for a card that has a profile, else its product's name in lower case.
std::string short_name_of(const std::string& product);

}  // namespace membisect
