#pragma once

#include <vector>

#include "harness/gpu/machine.hpp"
#include "model/environment.hpp"
#include "model/runner.hpp"

namespace membisect {

enum class GpuChoice : std::uint8_t { real_if_there, real, virtual_only };

/// One kind of machine that a runner offers.
struct Site {
  Runner runner;
  Machine machine;
  NodeClass nodes;
  std::string identity;  // the same where all that could steer a trial is, apart from the cards
};

/// Decides where the trials of one command run. Real and virtual cards are never mixed.
class Placement {
 public:
  Placement() = default;

  /// Gives each ENV's `gpu` its one spelling, and fills in `gpus` and its site's `driver`. Of `sites`, the
  /// first that will do is preferred.
  Placement(std::vector<EnvSpec>& specs, GpuChoice choice, const std::vector<Site>& sites);

  [[nodiscard]] bool is_virtual() const { return is_virtual_; }

  /// What to tell the user, when the virtual GPU was not asked for.
  [[nodiscard]] const std::string& announcement() const { return announcement_; }

  /// The first site with that hardware, and the others that are like it. So trials that ask for the same
  /// hardware differ in nothing but their factors.
  [[nodiscard]] std::vector<Site> sites_for(const Point& point) const;

  /// Why those factors cannot run, or nothing.
  [[nodiscard]] std::string obstacle_to(const Point& point) const;

  /// Each `gpu` with each `driver` that it can be had with.
  [[nodiscard]] std::vector<Point> hardware_on_offer() const;

 private:
  std::string fit(std::vector<EnvSpec>& specs) const;
  void stand_in_for(std::vector<EnvSpec>& specs, const std::string& usual) const;
  [[nodiscard]] std::string lack_for(const Settings& hardware) const;
  [[nodiscard]] std::string name_for(const std::string& spelling, const std::vector<EnvSpec>& specs) const;

  std::vector<Site> sites_;
  bool is_virtual_ = false;
  bool has_any_card_ = false;  // virtual ones that no runner declares can be had anywhere
  std::string announcement_;
};

/// "a100-80gb" for a card that has a profile, else its product's name in lower case.
std::string short_name_of(const std::string& product);

/// Whether "a100" could mean that product, whatever its memory.
bool may_mean(const std::string& spelling, const std::string& product);

/// The machine's cards of that `gpu`, emptiest first; none when it has too few, or another `driver`.
std::vector<RealCard> cards_for(const Settings& hardware, const Machine& machine);

/// What the configuration says that those nodes have.
Machine machine_of(const NodeClass& nodes);

}  // namespace membisect
