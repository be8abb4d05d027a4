// A line fitted to raw readings finds growth in a warm-up, a filled cache, one jump or the last rise of a
// sawtooth. So the shape is judged first, on the floor: at each step, the least that is in use from then on.
// The floor is "still climbing" when, in some window that reaches the end of the run, all three thirds rise
// about alike and the last rise is no longer ago than the pauses between earlier ones. Only then is a rate
// fitted.

#include "harness/analysis/verdict/trend.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace membisect {
namespace {

/// A curve that never falls, straight between its points.
struct Curve {
  std::vector<double> steps;
  std::vector<double> bytes;

  static double interpolate(const std::vector<double>& from, const std::vector<double>& to, double value) {
    const auto above = static_cast<std::size_t>(std::ranges::lower_bound(from, value) - from.begin());
    if (above == 0) return to.front();
    if (above == from.size()) return to.back();
    return std::lerp(to[above - 1], to[above], (value - from[above - 1]) / (from[above] - from[above - 1]));
  }

  [[nodiscard]] double at(double step) const { return interpolate(steps, bytes, step); }
  [[nodiscard]] double first_reaching(double level) const { return interpolate(bytes, steps, level); }
  [[nodiscard]] double rise() const { return bytes.back() - bytes.front(); }
  [[nodiscard]] double length() const { return steps.back() - steps.front(); }

  [[nodiscard]] Curve between(double first, double last) const {
    Curve part{{first}, {at(first)}};
    for (std::size_t index = 0; index < steps.size(); ++index) {
      if (steps[index] <= first || steps[index] >= last) continue;
      part.steps.push_back(steps[index]);
      part.bytes.push_back(bytes[index]);
    }
    part.steps.push_back(last);
    part.bytes.push_back(at(last));
    return part;
  }

  /// The rises from point to point, largest first.
  [[nodiscard]] std::vector<double> jumps() const {
    std::vector<double> rises;
    for (std::size_t index = 1; index < bytes.size(); ++index)
      rises.push_back(bytes[index] - bytes[index - 1]);
    std::ranges::sort(rises, std::greater{});
    return rises;
  }

  [[nodiscard]] std::vector<double> rates() const {
    std::vector<double> all;
    for (std::size_t index = 1; index < bytes.size(); ++index) {
      if (steps[index] > steps[index - 1])
        all.push_back((bytes[index] - bytes[index - 1]) / (steps[index] - steps[index - 1]));
    }
    return all;
  }

  /// The most that each rise can be without being a one-off. A busy probe thins its last readings sharply,
  /// and a wide gap rises by more than a stair in the ordinary way.
  [[nodiscard]] std::vector<double> usual_rises() const {
    const double rate = median(rates());
    std::vector<double> most(bytes.size(), stair());
    for (std::size_t index = 1; index < bytes.size(); ++index)
      most[index] = std::max(most[index], rate * (steps[index] - steps[index - 1]));
    return most;
  }

  [[nodiscard]] Curve without_one_offs() const {
    const std::vector<double> most = usual_rises();
    Curve capped = *this;
    for (std::size_t index = 1; index < bytes.size(); ++index)
      capped.bytes[index] = capped.bytes[index - 1] + std::min(most[index], bytes[index] - bytes[index - 1]);
    return capped;
  }

  [[nodiscard]] int large_one_offs() const {
    const std::vector<double> most = usual_rises();
    int count = 0;
    for (std::size_t index = 1; index < bytes.size(); ++index)
      count += bytes[index] - bytes[index - 1] > 3 * most[index] ? 1 : 0;
    return count;
  }

  /// The height of a stair. Larger jumps are one-offs, such as a table that doubled: two are forgiven, or one
  /// among few points.
  [[nodiscard]] double stair() const {
    const std::vector<double> rises = jumps();
    return rises[std::min<std::size_t>(rises.size() >= 6 ? 2 : 1, rises.size() - 1)];
  }

  /// The Theil-Sen slope over evenly spaced steps, since readings thin out as a run goes on.
  [[nodiscard]] double slope() const {
    constexpr int points = 48;
    const double spacing = length() / points;
    if (spacing <= 0) return 0;
    std::vector<double> slopes;
    for (int a = 0; a < points; ++a) {
      for (int b = a + 1; b <= points; ++b) {
        slopes.push_back((at(steps.front() + b * spacing) - at(steps.front() + a * spacing)) /
                         ((b - a) * spacing));
      }
    }
    return median(slopes);
  }
};

struct Floor {
  Curve curve;
  double swing = 0;              // how high the longest large excursion above the floor went
  double swing_length = 0;       // and for how many steps
  std::vector<Reading> heights;  // of the readings above the floor

  /// How far chance alone may raise the floor from `first` on: the further, the fewer the readings. It does
  /// so before each one-off jump as it does before the end.
  [[nodiscard]] double chance_rise(double first, double one_offs) const {
    const auto from = [&](double step) {
      return std::ranges::lower_bound(heights, static_cast<std::int64_t>(step), {}, &Reading::step);
    };
    const auto count = static_cast<double>(heights.end() - from(first));
    // With as long a stretch before it, since the last readings are on the floor by its definition.
    std::vector<Bytes> above;
    for (auto height = from(2 * first - curve.steps.back()); height != heights.end(); ++height)
      above.push_back(height->bytes);
    std::ranges::sort(above);
    return static_cast<double>(above[above.size() * 9 / 10]) *
           (std::min(2.0, 6 / std::sqrt(count)) + 1.5 * one_offs);
  }
};

/// The first steps are left out: they create gradients, optimizer state and workspaces.
Floor floor_of(const std::vector<Reading>& readings) {
  const std::size_t warm_up = readings.size() >= 8 ? 2 : 1;
  Floor floor;
  Curve& curve = floor.curve;
  for (std::size_t index = warm_up; index < readings.size(); ++index) {
    curve.steps.push_back(static_cast<double>(readings[index].step));
    curve.bytes.push_back(static_cast<double>(readings[index].bytes));
  }
  for (std::size_t index = curve.bytes.size() - 1; index-- > 0;) {
    curve.bytes[index] = std::min(curve.bytes[index], curve.bytes[index + 1]);
  }
  double height = 0;
  double left_floor_at = curve.steps.front();
  for (std::size_t index = 0; index < curve.steps.size(); ++index) {
    const double above = static_cast<double>(readings[index + warm_up].bytes) - curve.bytes[index];
    floor.heights.push_back({readings[index + warm_up].step, std::llround(above)});
    height = std::max(height, above);
    if (above > 0) continue;
    if (height > curve.rise() / 16 && curve.steps[index] - left_floor_at > floor.swing_length) {
      floor.swing = height;
      floor.swing_length = curve.steps[index] - left_floor_at;
    }
    height = 0;
    left_floor_at = curve.steps[index];
  }
  // Memory has come back after that long, so what rose since then may yet come back too.
  curve = curve.between(curve.steps.front(),
                        curve.steps.back() - std::min(floor.swing_length, curve.length() / 3));
  return floor;
}

bool rises_to_the_end(const Curve& window) {
  constexpr int levels = 32;
  double previous = window.steps.front();
  double longest_pause = 0;
  for (int level = 1; level < levels; ++level) {
    const double reached = window.first_reaching(window.bytes.front() + window.rise() * level / levels);
    longest_pause = std::max(longest_pause, reached - previous);
    previous = reached;
  }
  return window.steps.back() - previous <= 2 * longest_pause;
}

bool climbs_from(const Floor& floor, double first) {
  const Curve whole = floor.curve.between(first, floor.curve.steps.back());
  if (whole.steps.size() < fewest_readings - 1) return false;
  const double stair = whole.stair();
  const Curve window = whole.without_one_offs();
  // The lowest readings of noise make a rising floor by chance, but one that is small beside the noise.
  if (window.rise() <= floor.swing * std::min(1.0, 4 * floor.swing_length / window.length())) return false;

  if (window.rise() <= floor.chance_rise(first, whole.large_one_offs())) return false;

  std::array<double, 3> thirds{};
  for (std::size_t third = 0; third < thirds.size(); ++third) {
    const double start = first + window.length() * static_cast<double>(third) / 3;
    thirds.at(third) = window.at(start + window.length() / 3) - window.at(start);
  }
  const auto [least, most] = std::ranges::minmax(thirds);
  if (least < 0.2 * most || thirds[2] < 0.75 * thirds[0] - stair) return false;
  // A short window of a slowly filling cache looks straight; the stretch before it shows the slowing.
  const bool is_short = window.length() < floor.curve.length() / 3;
  const double before = floor.curve.at(first) - floor.curve.at(first - window.length());
  const bool is_straight = thirds[2] >= 0.95 * thirds[0] && least >= 0.9 * most && 5 * stair <= window.rise();
  const bool is_slowing = is_short && before > 1.3 * window.rise() + stair && !is_straight;
  return !is_slowing && rises_to_the_end(window);
}

/// In so little of the run, only a rise at nearly every reading is no chance.
bool climbs_steadily_from(const Floor& floor, double first) {
  std::vector<double> rates = floor.curve.between(first, floor.curve.steps.back()).rates();
  if (rates.size() < 8) return false;
  std::ranges::sort(rates);
  const double slow = rates[rates.size() / 4];
  return slow > 0 && 2 * slow >= rates[3 * rates.size() / 4] && climbs_from(floor, first);
}

/// A few late rises, of a size that came much more often before, are what a cache with rare keys makes.
bool is_thinning_out(const Curve& curve, double first) {
  const Curve window = curve.between(first, curve.steps.back());
  const double stair = window.stair();
  if (first <= curve.steps.front() || window.rise() > 12 * stair) return false;
  const Curve earlier = curve.between(curve.steps.front(), first);
  const auto alike = std::ranges::count_if(earlier.jumps(),
                                           [&](double rise) { return std::abs(rise - stair) < stair / 20; });
  return alike >= 4 &&
         static_cast<double>(alike) * stair / earlier.length() > 1.5 * window.rise() / window.length();
}

/// Whether the last eighth still has a fair part of the whole rise, and not in a jump or two.
bool is_still_rising(const Floor& floor) {
  const Curve& curve = floor.curve;
  const double first = curve.steps.back() - curve.length() / 8;
  const Curve window = curve.between(first, curve.steps.back());
  if (window.steps.size() < fewest_readings) return false;
  const Curve steady = window.without_one_offs();
  return steady.rise() >
             std::max({curve.rise() / 57, floor.swing, floor.chance_rise(first, window.large_one_offs())}) &&
         rises_to_the_end(steady);
}

/// Walks back from the window's second third, since the climb may have begun in its first, for as long as the
/// floor keeps to the line.
double onset_before(const Curve& curve, double first, double rate) {
  const Curve window = curve.between(first, curve.steps.back());
  const double tolerance = std::max(2 * window.jumps()[1], 0.05 * rate * window.length());
  const double start = first + window.length() / 3;
  double lowest_offset = curve.at(start) - rate * start;
  for (std::size_t index = curve.steps.size(); index-- > 0;) {
    if (curve.steps[index] > start) continue;
    const double offset = curve.bytes[index] - rate * curve.steps[index];
    if (offset > lowest_offset + tolerance)
      return std::min(start, (curve.bytes[index] - lowest_offset) / rate);
    lowest_offset = std::min(lowest_offset, offset);
  }
  return 0;
}

/// The floor may end well before the readings do. A climb at that rate would still have moved them.
bool is_level_after(const Curve& floor, const std::vector<Reading>& readings, double rate) {
  const auto first = std::ranges::lower_bound(readings, std::llround(floor.steps.back()), {}, &Reading::step);
  const auto [lowest, highest] =
      std::ranges::minmax(std::ranges::subrange(first, readings.end()), {}, &Reading::bytes);
  const double expected = rate * static_cast<double>(readings.back().step - first->step);
  return 4 * static_cast<double>(highest.bytes - lowest.bytes) < expected;
}

std::optional<Trend> trend_of_floor(const std::vector<Reading>& readings) {
  const Floor floor = floor_of(readings);
  const Curve& curve = floor.curve;
  if (curve.rise() <= 0) return std::nullopt;
  bool is_unsettled = false;
  for (const double share : {1.0, 0.75, 0.5, 0.25, 0.125, 1 / 16., 1 / 32., 1 / 64., 1 / 128.}) {
    const double first = curve.steps.back() - share * curve.length();
    if (!(share < 0.125 ? climbs_steadily_from(floor, first) : climbs_from(floor, first))) continue;
    const double rate = curve.between(first, curve.steps.back()).without_one_offs().slope();
    is_unsettled = is_thinning_out(curve, first);
    if (is_unsettled) break;
    if (rate <= 0 || is_level_after(curve, readings, rate)) continue;
    const std::int64_t onset = std::llround(onset_before(curve, first, rate));
    const Bytes bytes = std::llround(rate * static_cast<double>(readings.back().step + 1 - onset));
    // A trickle after a bounded rise must not hide a quicker climb that began even later.
    const double lately = curve.between(curve.steps.back() - curve.length() / 32, curve.steps.back()).rise();
    if (share > 1 / 32. && lately > static_cast<double>(bytes) &&
        climbs_steadily_from(floor, curve.steps.back() - curve.length() / 64))
      continue;
    return Trend{Shape::linear, bytes, rate, onset};
  }
  if (curve.rise() <= floor.swing) return std::nullopt;
  Shape shape = curve.jumps()[0] >= 0.8 * curve.rise() ? Shape::jump : Shape::plateau;
  if (is_unsettled || is_still_rising(floor)) shape = Shape::unsettled;
  const double began =
      curve.first_reaching(curve.bytes.front() + curve.rise() / (shape == Shape::jump ? 2 : 100));
  return Trend{shape, std::llround(curve.rise()), 0, static_cast<std::int64_t>(began)};
}

/// The floor knows nothing from before a large release. So the few falls that stand out are taken out, and
/// what is left counts if it climbs through them, and they did not give that climb back, as a sawtooth's do.
std::optional<Trend> trend_through_releases(const std::vector<Reading>& readings) {
  const auto fall_at = [&](std::size_t at) { return readings[at - 1].bytes - readings[at].bytes; };
  Bytes deepest = 0;
  for (std::size_t at = 3; at < readings.size(); ++at) deepest = std::max(deepest, fall_at(at));
  std::vector<Reading> joined = readings;
  std::vector<std::size_t> falls;
  std::vector<double> rates;
  Bytes released = 0;
  for (std::size_t at = 3; at < readings.size(); ++at) {
    if (8 * fall_at(at) > deepest) {
      falls.push_back(at);
      released += fall_at(at);
    }
    // Without its fall, a spike would be a stair.
    if (-8 * fall_at(at) > deepest) released += fall_at(at);
    joined[at].bytes += released;
    rates.push_back(static_cast<double>(-fall_at(at)) / static_cast<double>(std::max<std::int64_t>(
                                                            1, readings[at].step - readings[at - 1].step)));
  }
  if (falls.empty() || falls.size() > 3) return std::nullopt;
  auto trend = trend_of_floor(joined);
  if (!trend || trend->shape != Shape::linear || trend->onset > readings[falls[0]].step / 2)
    return std::nullopt;
  std::int64_t since = trend->onset;
  for (const std::size_t at : falls) {
    const double climbed = trend->rate * static_cast<double>(readings[at].step - since);
    const double share = static_cast<double>(fall_at(at)) / climbed;
    // A ramp that is not straight falls by more or less than its rate says, but still to where it began.
    const Bytes kept =
        readings[at].bytes - std::ranges::lower_bound(readings, since, {}, &Reading::step)->bytes;
    if ((share > 0.85 && share < 1.15) || std::abs(static_cast<double>(kept)) < 0.15 * climbed)
      return std::nullopt;
    // The gentler rises of a spike are still there, and may be all that climbs.
    const bool ends_a_spike = std::any_of(&readings[2], &readings[at], [&](const Reading& earlier) {
      return earlier.bytes <= readings[at].bytes + fall_at(at) / 8;
    });
    if (share > 1 && ends_a_spike && 2 * median(rates) < trend->rate) trend->shape = Shape::unsettled;
    // A full cache drops a part of what it holds.
    if (share > 0.2 && share < 1) trend->shape = Shape::unsettled;
    since = readings[at].step;
  }
  return trend->shape == Shape::linear || falls.size() == 1 ? trend : std::nullopt;
}

}  // namespace

double median(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

std::optional<Trend> trend_of(const std::vector<Reading>& readings) {
  if (readings.size() < fewest_readings) return std::nullopt;
  const auto plain = trend_of_floor(readings);
  const bool is_linear = plain && plain->shape == Shape::linear;
  const auto joined = trend_through_releases(readings);
  return joined && (!is_linear || (joined->shape == Shape::linear && joined->bytes > 2 * plain->bytes))
             ? joined
             : plain;
}

double rate_between(const std::vector<Reading>& readings, std::int64_t first, std::int64_t last) {
  if (readings.size() < fewest_readings) return 0;
  const Curve curve = floor_of(readings).curve;
  const double end = std::min(static_cast<double>(last), curve.steps.back());
  const double start = std::max(static_cast<double>(first), curve.steps.front());
  if (start >= end) return 0;
  const Curve window = curve.between(start, end);
  return window.without_one_offs().slope();
}

}  // namespace membisect
