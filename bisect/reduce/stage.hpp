#pragma once

#include "harness/runner/bench.hpp"

namespace membisect {

/// Runs scripts in one environment.
class Stage {
 public:
  virtual ~Stage() = default;

  /// How many it runs side by side.
  [[nodiscard]] virtual std::size_t width() const = 0;

  /// The trials' logs last until the next call. Throws NoReproducer when nothing can run.
  virtual std::vector<Trial> run(const std::vector<Limits>& scripts) = 0;
};

/// Ends a reduction, and says why.
struct NoReproducer : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Each script is a trial like any other, in a fresh process on any runner.
class FreshStage : public Stage {
 public:
  FreshStage(Bench& bench, Lock lock, std::string label)
      : bench_(bench), lock_(std::move(lock)), label_(std::move(label)) {}

  [[nodiscard]] std::size_t width() const override { return 1; }

  std::vector<Trial> run(const std::vector<Limits>& scripts) override {
    std::vector<Trial> trials;
    for (const Limits& limits : scripts) {
      auto measured = bench_.measure({lock_, limits, Reuse::never, label_});
      if (const auto* refused = std::get_if<Unavailable>(&measured)) throw NoReproducer(refused->why);
      trials.push_back(std::get<Measured>(std::move(measured)).trial);
    }
    return trials;
  }

 private:
  Bench& bench_;
  Lock lock_;
  std::string label_;
};

}  // namespace membisect
