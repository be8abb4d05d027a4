#include "bisect/search/comparison.hpp"

#include <gmock/gmock.h>

#include "harness/analysis/series/external_memory.hpp"
#include "tests/support/made_series.hpp"

namespace membisect {
namespace {

using Trials = std::vector<Trial>;
constexpr Bytes gib = 1024 * mib;

Trial peaking(Bytes mebibytes) { return made_trial(100, climbing(0), mebibytes * mib); }

Trial on_gpu(Bytes peak) {
  Trial trial = leaking(0);
  add_gpu(trial.series.processes[0], 80 * gib, [&](auto) {
    return DeviceSample{.allocated = gib, .allocated_peak = peak, .uses = {{1, peak}}};
  });
  trial.series = with_external_memory(trial.series);
  return trial;
}

Trial importing(Bytes bytes) {
  Trial trial = leaking(0);
  for (Sample& sample : trial.series.processes[0].samples) sample.import_heap = bytes;
  return trial;
}

Trial slowed(Trial trial) {
  for (Sample& reading : trial.series.processes[0].samples) reading.time *= 2;
  return trial;
}

Trial ending(Ending how, Trial trial) {
  trial.ending = how;
  return trial;
}

/// Each side's runs are those given, over and over, for as long as more are asked for.
std::string answer_for(const Trials& good, const Trials& bad) {
  Trials good_runs;
  Trials bad_runs;
  for (std::size_t run = 0; run < 20; ++run) {
    good_runs.push_back(good[run % good.size()]);
    bad_runs.push_back(bad[run % bad.size()]);
    const Comparison comparison = compare_endpoints({good_runs, bad_runs}, {});
    if (const auto* difference = std::get_if<Difference>(&comparison)) {
      const Signature& signature = difference->signature;
      return (signature.is_flaky ? "flaky, " : "") + describe_one(signature.finding);
    }
    if (const auto* settled = std::get_if<Settled>(&comparison))
      return std::string(name_of(settled->conclusion.outcome)) + ": " + settled->conclusion.reason;
    if (std::holds_alternative<WatchLonger>(comparison)) return "watch longer";
  }
  return "never settled";
}

TEST(CompareEndpoints, GivesTheAnswerThatTheRunsSupport) {
  struct Row {
    const char* what;
    Trials good;
    Trials bad;
    const char* answer;  // a regular expression
  };
  const std::vector<Row> rows{
      {"alike", {peaking(50)}, {peaking(50)}, "^no-difference: .*host.heap 51.0 MiB against 51.0 MiB"},
      {"a new leak", {leaking(0)}, {leaking(mib)}, "^a leak of 1.0 MiB"},
      {"a slightly larger leak", {leaking(mib)}, {leaking(mib + 100 * kib)}, "^a leak of 1.1 MiB"},
      {"the same leak",
       {leaking(mib)},
       {leaking(mib)},
       "^workload: .*good environment has a leak of 1.0 MiB.*bad environment a leak"},
      {"half the steps at twice the size", {leaking(mib, 200)}, {leaking(2 * mib, 100)}, "^workload"},
      {"thrice the steps of the same leak, as a timer's loop takes",
       {leaking(mib, 70)},
       {leaking(mib, 210)},
       "^workload"},
      {"more steps of the same leak", {leaking(mib, 100)}, {leaking(mib, 200)}, "^workload"},
      {"half the steps at thrice the size",
       {leaking(mib, 200)},
       {leaking(3 * mib, 100)},
       "^a leak of 3.0 MiB"},
      {"a leak at the good environment",
       {leaking(mib)},
       {leaking(0)},
       "^reversed: .*1.0 MiB per step at the good environment"},
      {"a leak in every other run", {leaking(0)}, {leaking(0), leaking(mib)}, "^flaky, a leak of 1.0 MiB"},
      {"a small leak in every other run, beside a large one",
       {leaking(mib)},
       {leaking(mib), leaking(mib + 100 * kib)},
       "^flaky, a leak of 1.1 MiB"},
      {"a flaky leak that slows the steps as much as it adds to them",
       {leaking(mib)},
       {slowed(leaking(2 * mib)), leaking(mib), slowed(leaking(2 * mib))},
       "^flaky, a leak of 2.0 MiB"},
      {"a faster leak and a flaky one, in steps that are much slower",
       {leaking(mib)},
       {slowed(slowed(leaking(2 * mib))), slowed(slowed(leaking(3 * mib)))},
       "^a leak of"},
      {"a timer's leak in slower steps, which falls in step with them half way",
       {leaking(400 * kib), leaking(420 * kib)},
       {slowed(made_trial(
           100, [](auto step) { return mib + 600 * kib * step + 300 * kib * std::max(0L, step - 50); }))},
       "^workload"},
      {"a rare leak",
       {leaking(0)},
       {leaking(0), leaking(mib), leaking(0), leaking(0), leaking(0)},
       "^inconclusive: the runs do not repeat"},
      {"a small share on a GPU",
       {on_gpu(73 * gib)},
       {on_gpu(78 * gib)},
       "^a peak higher by 5.0 GiB in cuda.allocated"},
      {"the least on a GPU", {on_gpu(73 * gib)}, {on_gpu(73 * gib + mib)}, "^a peak higher by 1.0 MiB"},
      {"less than that", {on_gpu(73 * gib)}, {on_gpu(73 * gib + 512 * kib)}, "^no-difference"},
      {"a small peak that repeats", {peaking(200)}, {peaking(203)}, "^a peak higher by 3.0 MiB in host.heap"},
      {"the same gap within noise",
       {peaking(200), peaking(206), peaking(197)},
       {peaking(203), peaking(199), peaking(207)},
       "^no-difference: .*198.0 MiB to 207.0 MiB against 200.0 MiB to 208.0 MiB"},
      {"one long sample by chance", {peaking(60), peaking(3)}, {peaking(3), peaking(60)}, "^no-difference"},
      {"heavier imports",
       {importing(mib)},
       {importing(200 * mib)},
       "^no-difference: .*imports.*1.0 MiB.*200.0 MiB"},
      {"too few steps", {leaking(0, 3)}, {leaking(0, 3)}, "^inconclusive"},
      {"both run out",
       {ending(Ending::oom, peaking(50))},
       {ending(Ending::oom, peaking(50))},
       "^workload: both environments run out of memory .*at least 51.0 MiB"},
      {"one runs out with no more",
       {peaking(50)},
       {ending(Ending::oom, peaking(50))},
       "^inconclusive: the bad environment ran out"},
      {"stopped while it may be loading",
       {ending(Ending::settled, leaking(mib))},
       {ending(Ending::settled, leaking(mib))},
       "^watch longer"},
  };
  for (const Row& row : rows)
    EXPECT_THAT(answer_for(row.good, row.bad), testing::ContainsRegex(row.answer)) << row.what;
}

TEST(CompareRest, OneRunThatIsAlikeClearsNothingWhileRunsAreCheap) {
  const Trials alike(6, leaking(0));
  EXPECT_TRUE(std::holds_alternative<RunAgain>(compare_rest({{alike.data(), 1}, {alike.data(), 1}}, {})));
  EXPECT_EQ(std::get<Settled>(compare_rest({alike, alike}, {})).conclusion.outcome, Outcome::no_difference);
}

TEST(CompareEndpoints, RepeatsSlowTrialsOnlyForASmallGap) {
  const auto asks_again = [](Trial good, Trial bad) {
    good.seconds = bad.seconds = 600;
    return std::holds_alternative<RunAgain>(compare_endpoints({{&good, 1}, {&bad, 1}}, {}));
  };
  EXPECT_FALSE(asks_again(on_gpu(40 * gib), on_gpu(78 * gib)));
  EXPECT_TRUE(asks_again(on_gpu(75 * gib), on_gpu(78 * gib)));
}

TEST(Peaks, OfLiveBytesAreNotExcusedByPagesThatBothSidesGain) {
  const auto with_rising_pages = [](std::int64_t steps, Bytes transient) {
    Trial trial = made_trial(steps, climbing(0), transient);
    for (Sample& sample : trial.series.processes[0].samples)
      sample.anonymous = sample.anonymous_peak = sample.mapped = (100 + sample.iteration) * mib;
    return trial;
  };
  const auto signature =
      find_signature(with_rising_pages(100, 26 * mib), with_rising_pages(200, 52 * mib), {});
  ASSERT_TRUE(signature);
  EXPECT_EQ(signature->finding.metric, Metric::host_heap);
  EXPECT_EQ(signature->finding.bytes, 26 * mib);
}

}  // namespace
}  // namespace membisect
