#include "harness/analysis/verdict/trend.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cmath>
#include <random>

namespace membisect {
namespace {

/// Thinned as the probe thins.
std::optional<Trend> trend_over(std::int64_t steps, const auto& bytes_at) {
  std::vector<Reading> readings;
  for (std::int64_t step = 0; step < steps; step += std::max<std::int64_t>(1, step / 64)) {
    readings.push_back({step, static_cast<Bytes>(bytes_at(step))});
  }
  return trend_of(readings);
}

bool climbs(const std::optional<Trend>& trend) { return trend && trend->shape == Shape::linear; }

TEST(Trend, TwoRampsThatFallBackToWhereTheyBeganAreNoLeak) {
  // Two epochs of 20 steps of training and 80 of evaluation, whose outputs are joined at its end.
  const auto trend = trend_over(204, [](std::int64_t step) {
    const std::int64_t gathered = std::max<std::int64_t>(0, step % 102 - 20);
    return 22 * mib + gathered * 640 * kib + (gathered > 74 ? 10 * mib : 0);
  });
  EXPECT_FALSE(climbs(trend));
}

TEST(Trend, ARiseThatStaysLevelForTheLastThirdIsNoLeak) {
  const auto trend = trend_over(204, [](std::int64_t step) {
    if (step < 24) return 32 * mib;
    return step < 104 ? 40 * mib : 34 * mib + std::min<std::int64_t>(step - 104, 30) * 300 * kib;
  });
  EXPECT_FALSE(climbs(trend));
}

RC_GTEST_PROP(Trend, ASteadyLeakGivesItsRateWhateverTheWarmUp, ()) {
  const auto steps = *rc::gen::inRange<std::int64_t>(8, 100'000);
  const auto rate = *rc::gen::inRange<Bytes>(32, 10 * mib);
  const auto warm_up = *rc::gen::inRange<Bytes>(0, 1000 * mib);
  const Trend trend =
      trend_over(steps, [&](auto step) { return rate * step + (step > 0 ? warm_up : 0); }).value();
  RC_ASSERT(trend.shape == Shape::linear);
  RC_ASSERT(std::llround(trend.rate) == rate);
  RC_ASSERT(trend.onset == 0);
}

TEST(Trend, ReadingsThatThinOutSuddenlyHideNoLeakAndMakeNone) {
  for (std::int64_t dense = 20; dense < 100; ++dense) {
    std::vector<Reading> leak;
    std::vector<Reading> jump;
    for (std::int64_t step = 0; step < 100; step += step < dense ? 1 : step / 8) {
      leak.push_back({step, 100'000 * step});
      jump.push_back({step, step > 90 ? 100 * mib : 0});
    }
    EXPECT_NEAR(trend_of(leak).value().rate, 100'000, 1) << dense;
    EXPECT_FALSE(climbs(trend_of(jump))) << dense;
  }
}

RC_GTEST_PROP(Trend, SpikesThatAreGivenBackAreNoStairs, ()) {
  const auto starts = *rc::gen::container<std::vector<int>>(3, rc::gen::inRange(3, 110));
  const auto heights = *rc::gen::container<std::vector<Bytes>>(3, rc::gen::inRange<Bytes>(50, 100));
  RC_ASSERT(!climbs(trend_over(120, [&](auto step) {
    Bytes bytes = 0;
    for (std::size_t at = 0; at < 3; ++at)
      bytes += step >= starts[at] && step < starts[at] + 5 ? heights[at] : 0;
    return bytes * mib;
  })));
}

TEST(Trend, ALeakShowsThroughALargerBlockThatComesAndGoes) {
  const auto trend =
      trend_over(120, [](auto step) { return (step + (step > 10 && step < 60 ? 300 : 0)) * mib; });
  ASSERT_TRUE(climbs(trend));
  EXPECT_NEAR(trend->rate, mib, mib / 20.0);
}

RC_GTEST_PROP(Trend, ASawtoothNeverClimbsWhereverItIsCut, ()) {
  const auto period = *rc::gen::inRange<std::int64_t>(2, 100);
  const auto steps = *rc::gen::inRange<std::int64_t>(3 * period + 5, 12 * period + 6);
  const auto trend = trend_over(steps, [&](auto step) { return mib * (step % period); });
  RC_ASSERT(!climbs(trend));
}

RC_GTEST_PROP(Trend, ABufferThatFilledNeverClimbs, ()) {
  const auto steps = *rc::gen::inRange<std::int64_t>(40, 20'000);
  const auto full_at = *rc::gen::inRange<std::int64_t>(5, steps * 85 / 100);
  RC_ASSERT(!climbs(trend_over(steps, [&](auto step) { return 8 * kib * std::min(step, full_at); })));
}

TEST(Trend, NoiseNeverClimbsAndDoesNotHideALeak) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    EXPECT_FALSE(climbs(trend_over(300, [&](auto) { return random() % (10 * mib); }))) << seed;
    const auto leak = trend_over(300, [&](auto step) { return step * mib + random() % (10 * mib); });
    ASSERT_TRUE(climbs(leak)) << seed;
    EXPECT_NEAR(leak->rate, mib, 0.1 * mib);
  }
}

TEST(Trend, TellsJumpsPlateausAndSlowingCachesFromLeaks) {
  EXPECT_FALSE(trend_over(100, [](auto) { return mib; }));
  const Trend jump = trend_over(100, [](auto step) { return step >= 97 ? 50 * mib : 0; }).value();
  EXPECT_EQ(jump.shape, Shape::jump);
  EXPECT_EQ(jump.bytes, 50 * mib);
  EXPECT_EQ(trend_over(1000, [](auto step) { return 1e8 * (1 - std::exp(-step / 200.0)); }).value().shape,
            Shape::plateau);
}

TEST(Trend, FindsStairsAndALateOnset) {
  const auto stairs = trend_over(2000, [](auto step) { return step / 300 * 3 * mib; });
  ASSERT_TRUE(climbs(stairs));
  EXPECT_NEAR(stairs->rate, 0.01 * mib, 0.001 * mib);
  const auto late = trend_over(1000, [](auto step) { return std::max<Bytes>(0, step - 600) * mib; });
  ASSERT_TRUE(climbs(late));
  EXPECT_NEAR(late->onset, 600, 10);
  EXPECT_NEAR(late->rate, mib, 0.02 * mib);
}

}  // namespace
}  // namespace membisect
