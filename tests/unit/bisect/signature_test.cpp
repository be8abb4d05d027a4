#include "bisect/search/comparison.hpp"

#include <gtest/gtest.h>

#include "bisect/search/short_trial.hpp"
#include "harness/analysis/verdict/judge.hpp"
#include "tests/support/made_series.hpp"

namespace membisect {
namespace {

TEST(Signature, FromOneRunOfEachEndNeedsAWideGap) {
  EXPECT_TRUE(find_signature(leaking(0, 12'000), leaking(32, 12'000), {}));
  EXPECT_FALSE(find_signature(leaking(1000), leaking(1400), {}));
  EXPECT_FALSE(find_signature(leaking(10 * mib), leaking(11 * mib), {}));
  EXPECT_FALSE(find_signature(leaking(mib), leaking(0), {}));
  EXPECT_FALSE(find_signature(leaking(0), leaking(mib), {.metric = Metric::cpu_tensors}));
}

Trial with_holes(std::int64_t steps, Bytes peak, Bytes holes_per_step) {
  Trial trial = made_trial(steps, climbing(0), peak);
  for (Sample& sample : trial.series.processes[0].samples)
    sample.anonymous = sample.reserved = sample.heap_peak + holes_per_step * sample.iteration;
  return trial;
}

TEST(Signature, AHigherPeakComesBeforeHolesInTheHeapUnlessTheyDwarfIt) {
  const auto followed = [](Bytes holes_per_step) {
    const Trial bad = with_holes(40, 60 * mib, holes_per_step);
    return find_signature(with_holes(40, 30 * mib, 0), bad, {}).value().finding.metric;
  };
  EXPECT_EQ(followed(4 * mib), Metric::host_heap);
  EXPECT_EQ(followed(40 * mib), Metric::host_reserved);
}

TEST(Signature, AHeapThatSettlesInAShortRunDoesNotClimb) {
  const auto climbs = [](std::int64_t steps, Bytes holes_per_step) {
    const Trial bad = with_holes(steps, 60 * mib, holes_per_step);
    const auto signature = find_signature(with_holes(steps, 60 * mib, 0), bad, {});
    EXPECT_EQ(judge(bad, {}).verdict == Verdict::grows, signature && signature->leak);
    return signature && signature->leak;
  };
  EXPECT_FALSE(climbs(6, 24 * mib));
  EXPECT_TRUE(climbs(6, 100 * mib));
  EXPECT_TRUE(climbs(40, 4 * mib));
}

TEST(ShortTrial, IsTheShortestThatShowsTheWholeGrowthAndSavesTime) {
  const auto steps_for = [](const Trial& bad, std::int64_t steps) {
    const Trial good = leaking(0, steps);
    const auto short_trial = find_short_trial(find_signature(good, bad, {}).value(), good, bad, {});
    return short_trial ? short_trial->steps : 0;
  };
  EXPECT_EQ(steps_for(leaking(100 * kib, 2000), 2000), 64);
  EXPECT_EQ(steps_for(leaking(100 * kib, 200), 200), 0);
  EXPECT_EQ(steps_for(leaking(2 * kib, 2000), 2000), 128);
  EXPECT_EQ(steps_for(leaking(100 * mib, 2000), 2000), 8);
  const auto late = [](auto step) { return mib + 100 * kib * std::max<Bytes>(0, step - 1200); };
  EXPECT_EQ(steps_for(made_trial(2000, late), 2000), 0);
  const auto quickening = [](auto step) {
    return mib + 10 * kib * step + mib * std::max<Bytes>(0, step - 1200);
  };
  EXPECT_EQ(steps_for(made_trial(2000, quickening), 2000), 0);
}

TEST(ShortTrial, OfAPeakEndsSoonAfterIt) {
  const Trial good = leaking(0, 2000);
  const Trial bad = made_trial(2000, climbing(0), 100 * mib);
  EXPECT_EQ(find_short_trial(find_signature(good, bad, {}).value(), good, bad, {}).value().steps, 2);
}

TEST(Signature, ProcessesThatPileUpAreBadHoweverUnevenTheirSumIs) {
  struct Look {
    std::int64_t step;
    Bytes mebibytes;
    std::int64_t processes;
  };
  const auto with_tree = [](const std::vector<Look>& looks) {
    Trial trial = leaking(0, 16);
    for (Sample& sample : trial.series.processes[0].samples) sample.anonymous = sample.mapped = 300 * mib;
    trial.series.processes.push_back({.pid = 2, .forked_from = 1, .is_worker = true});
    trial.series.tree.clear();
    for (const auto& [step, mebibytes, processes] : looks) {
      const auto& samples = trial.series.processes[0].samples;
      const Seconds time = std::ranges::find(samples, step, &Sample::iteration)->time + 1e-6;
      trial.series.tree.push_back({time, mebibytes * mib, mebibytes * mib, processes * gib, processes});
    }
    return trial;
  };
  std::vector<Look> steady;
  std::vector<Look> even;
  for (std::int64_t step = 0; step < 15; ++step) {
    steady.push_back({step, 320, 2});
    even.push_back({step, 320 + 11 * step, 2 + step});
  }
  const Signature signature = find_signature(with_tree(steady), with_tree(even), {}).value();
  ASSERT_TRUE(signature.leak);
  EXPECT_EQ(classify(signature, with_tree({{0, 314, 2}, {1, 328, 3}})).result, Result::good);
  EXPECT_EQ(classify(signature, with_tree({{0, 314, 2}, {8, 402, 10}})).result, Result::skipped);
  // As measured for a Trainer that leaves a worker behind at each evaluation.
  const Trial uneven = with_tree({{0, 312, 2},
                                  {1, 256, 3},
                                  {3, 342, 5},
                                  {5, 382, 7},
                                  {7, 398, 9},
                                  {9, 429, 11},
                                  {11, 436, 13},
                                  {14, 421, 14}});
  EXPECT_EQ(classify(signature, uneven).result, Result::bad);
  // Neither a sum that is too high nor one that is too low changes the rate, or it would be a second
  // boundary.
  for (const Bytes error : {-90, 120}) {
    std::vector<Look> off = even;
    off[13].mebibytes += error;
    off[0].mebibytes += error;
    EXPECT_NEAR(level_in(signature, with_tree(off)).value(), 11.0 * mib, 0.2 * mib);
  }
  const Trial unseen_at_last =
      with_tree({{0, 312, 2}, {1, 256, 3}, {3, 342, 5}, {5, 382, 7}, {8, 398, 9}, {11, 436, 13}});
  EXPECT_NE(classify(signature, unseen_at_last).result, Result::good);
  EXPECT_EQ(classify(signature, with_tree({{0, 312, 2}, {5, 382, 7}, {9, 429, 11}, {14, 480, 16}})).result,
            Result::skipped);
}

TEST(Signature, OfProcessesThatPileUpLeavesOutTheImportsBeforeThem) {
  const auto after_imports = [](std::int64_t piled_up) {
    Trial trial;
    ProcessSeries main{.pid = 1, .python_version = "3.11.2", .has_exited = true};
    for (std::int64_t at = 0; at <= 100; ++at) {
      const Seconds time = 0.05 * static_cast<double>(at);
      const Bytes imports = 4 * mib * std::min<Bytes>(at, 70);
      const std::int64_t workers = piled_up * std::clamp<std::int64_t>(at - 70, 0, 20) / 20;
      const Bytes all = 5 * mib + imports + 10 * mib * workers;
      Sample& sample = main.samples.emplace_back(Sample{.time = time});
      sample.anonymous = sample.mapped = 5 * mib + imports;
      sample.heap = sample.import_heap = sample.import_anonymous = imports;
      trial.series.tree.push_back({time, all, all, 4 * all, 1 + workers});
    }
    trial.series.processes = {main, {.pid = 2, .forked_from = 1, .is_worker = true}};
    return trial;
  };
  const Signature signature = find_signature(after_imports(0), after_imports(20), {}).value();
  ASSERT_TRUE(signature.leak);
  EXPECT_EQ(signature.good_level, 0);
  EXPECT_NEAR(signature.excess(), 200.0 * mib, 25.0 * mib);
}

TEST(Signature, OfALeakThatOnlyTheTreeShowsIsCountedOverTheInnerLoop) {
  for (const std::int64_t steps : {32, 33, 35}) {
    const Signature signature =
        find_signature(keeping_shared(0, steps), keeping_shared(24 * mib, steps), {}).value();
    EXPECT_EQ(signature.finding.step, "train.py:11");
    EXPECT_EQ(signature.finding.bytes_per_step, 24 * mib);
  }
}

TEST(Signature, OfALeakThatOnlyTheTreeShowsIsNotAbsentForWantOfReadings) {
  const Signature signature = find_signature(keeping_shared(0, 32), keeping_shared(24 * mib, 32), {}).value();
  EXPECT_EQ(classify(signature, keeping_shared(24 * mib, 32, 4)).result, Result::bad);
  EXPECT_EQ(classify(signature, keeping_shared(24 * mib, 32, 8)).result, Result::skipped);
  EXPECT_EQ(classify(signature, keeping_shared(24 * mib, 32, 16)).result, Result::skipped);
  EXPECT_EQ(classify(signature, keeping_shared(0, 32, 8)).result, Result::good);
  EXPECT_THAT(classify(signature, keeping_shared(24 * mib, 32, 8)).detail,
              testing::HasSubstr("too few readings"));
  EXPECT_THAT(classify(signature, keeping_shared(0, 4)).detail, testing::HasSubstr("did not run far enough"));
}

TEST(Signature, HeavierImportsAreNoDifference) {
  Trial heavier = leaking(0);
  for (Sample& sample : heavier.series.processes[0].samples) sample.import_heap = 500 * mib;
  EXPECT_FALSE(find_signature(leaking(0), heavier, {}));
}

TEST(Signature, OfALeakSkipsWhatIsNeitherEndOrEndedEarly) {
  const Signature signature = find_signature(leaking(0), leaking(mib), {}).value();
  EXPECT_EQ(classify(signature, leaking(kib)).result, Result::good);
  EXPECT_EQ(classify(signature, leaking(mib / 2)).result, Result::bad);
  EXPECT_EQ(classify(signature, leaking(mib / 10)).result, Result::skipped);
  EXPECT_EQ(classify(signature, leaking(0, 20)).result, Result::skipped);
  const Trial bounded = made_trial(100, [](auto step) { return mib * std::min<Bytes>(step, 66); });
  EXPECT_EQ(classify(signature, bounded).result, Result::good);
  for (const Ending ending : {Ending::crash, Ending::timeout, Ending::mismatch}) {
    Trial trial = leaking(0);
    trial.ending = ending;
    EXPECT_EQ(classify(signature, trial).result, Result::skipped);
  }
}

TEST(Signature, OfAPeakNeedsTheStepsToHaveRun) {
  const Signature signature = find_signature(leaking(0), made_trial(100, climbing(0), 100 * mib), {}).value();
  EXPECT_EQ(signature.finding.kind, Kind::peak);
  EXPECT_EQ(signature.finding.bytes, 100 * mib);
  EXPECT_EQ(classify(signature, leaking(0)).result, Result::good);
  EXPECT_EQ(classify(signature, leaking(0, 3)).result, Result::skipped);
}

}  // namespace
}  // namespace membisect
