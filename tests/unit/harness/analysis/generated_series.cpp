#include "tests/unit/harness/analysis/generated_series.hpp"

#include <cmath>
#include <random>

#include "tests/support/made_series.hpp"

namespace membisect {
namespace {

using Part = std::function<double(double step)>;

/// The parts that a series is the sum of.
class Parts {
 public:
  explicit Parts(unsigned seed) : random_(seed), steps_(std::floor(across(100, 100'000))) {}

  [[nodiscard]] std::int64_t steps() const { return static_cast<std::int64_t>(steps_); }
  bool by_chance(double chance) { return between(0, 1) < chance; }
  double between(double low, double high) {
    return std::lerp(low, high, static_cast<double>(random_()) / std::mt19937::max());
  }
  double across(double low, double high) { return std::exp(between(std::log(low), std::log(high))); }

  Part warm_up(double size) {
    return [size, length = between(0.5, steps_ / 50)](double step) {
      return size * (1 - std::exp(-step / length));
    };
  }

  Part plateau(double size, double latest) {
    const double full_at = between(0.05, latest) * steps_;
    if (by_chance(0.5)) return [=](double step) { return size * std::min(1.0, step / full_at); };
    return [=](double step) { return size * (1 - std::exp(-4 * step / full_at)); };
  }

  Part jumps(double size, int count) {
    std::vector<std::pair<double, double>> rises;
    while (std::ssize(rises) < count) rises.emplace_back(between(0, steps_), size * between(0.3, 1));
    return [rises](double step) {
      double sum = 0;
      for (const auto& [at, rise] : rises) sum += step >= at ? rise : 0;
      return sum;
    };
  }

  Part sawtooth(double size) {
    return [size, period = std::floor(across(4, steps_ / 3))](double step) {
      return size * std::fmod(step, period) / period;
    };
  }

  /// Most batches are small and a few are large.
  Part batches(double size) {
    return [this, size](double) { return size * std::pow(std::ceil(between(0, 16)) / 16, 3); };
  }

  Part noise(double size) {
    return [this, size](double) { return size * (between(0, 0.5) + between(0, 0.5)); };
  }

  [[nodiscard]] Part line(double size, double onset_share) const {
    return [size, onset = onset_share * steps_, end = steps_](double step) {
      return size * std::max(0.0, step - onset) / (end - onset);
    };
  }

  Part stairs(double size) {
    const double count = across(5, 40);
    return [=, length = steps_ / count](double step) { return size / count * std::floor(step / length); };
  }

 private:
  std::mt19937 random_;
  double steps_;
};

}  // namespace

GeneratedSeries generate_series(unsigned seed) {
  Parts make(seed);
  const double size = make.across(4 * mib, 4096 * mib);
  const double any_size = size * make.across(0.1, 10);
  const double smaller = size * make.between(0.05, 0.5);
  struct Family {
    const char* name;
    bool leaks;
    std::vector<Part> parts;
  };
  const std::vector<Family> families{
      {"warm-up", false, {make.warm_up(size)}},
      {"plateau", false, {make.plateau(size, 0.8)}},
      {"one or two jumps", false, {make.jumps(size, make.by_chance(0.5) ? 1 : 2)}},
      {"sawtooth", false, {make.sawtooth(size)}},
      {"varying batches", false, {make.batches(size)}},
      {"noise", false, {make.noise(size)}},
      {"plateau, varying batches", false, {make.plateau(size, 0.6), make.batches(smaller)}},
      {"jump, sawtooth", false, {make.jumps(any_size, 1), make.sawtooth(size)}},
      {"steady leak", true, {make.line(size, 0)}},
      {"stairs", true, {make.stairs(size)}},
      {"late onset", true, {make.line(size, make.between(0.2, 0.8))}},
      {"leak, jump", true, {make.line(size, 0), make.jumps(any_size, 1)}},
      {"leak, plateau", true, {make.line(size, 0), make.plateau(any_size, 0.4)}},
      {"leak, sawtooth", true, {make.line(size, 0), make.sawtooth(smaller)}},
      {"leak, varying batches", true, {make.line(size, 0), make.batches(2 * smaller)}},
      {"leak, noise", true, {make.line(size, 0), make.noise(smaller)}},
  };
  Family family = families[seed % families.size()];
  if (make.by_chance(0.5)) family.parts.push_back(make.warm_up(size * make.across(0.1, 10)));
  if (make.by_chance(0.5)) family.parts.push_back(make.noise(size * make.across(0.0001, 0.02)));
  const auto heap = [&](std::int64_t step) {
    double sum = 100 * mib;
    for (const Part& part : family.parts) sum += part(static_cast<double>(step));
    return static_cast<Bytes>(sum);
  };
  return {family.name, family.leaks, made_trial(make.steps(), heap, 0, Sampling::thinned)};
}

}  // namespace membisect
