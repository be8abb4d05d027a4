#include <gmock/gmock.h>

#include "harness/analysis/series/external_memory.hpp"
#include "harness/analysis/verdict/judge.hpp"
#include "tests/support/made_series.hpp"

namespace membisect {
namespace {

using Uses = std::map<std::int64_t, Bytes>;

/// The process has pid 1, as in a container, and reserves 1 GiB more in step 30.
Trial on_shared_gpu(const std::function<Uses(std::int64_t step, Bytes reserved)>& uses,
                    std::set<std::int64_t> tenants = {}) {
  Trial trial = made_trial(100, climbing(0));
  add_gpu(trial.series.processes[0], 40 * gib, [&](std::int64_t step) {
    const Bytes reserved = step < 30 ? gib : 2 * gib;
    return DeviceSample{.allocated = gib, .allocated_peak = reserved, .uses = uses(step, reserved)};
  });
  trial.series.tenants = std::move(tenants);
  trial.series = with_external_memory(trial.series);
  return trial;
}

TEST(ExternalMemory, IsFoundUnderAnotherPidBesideOtherProcesses) {
  const auto uses = [](std::int64_t step, Bytes reserved) {
    return Uses{{700, 9 * gib}, {800, reserved + step * 4 * mib}};
  };
  const Judgement judgement = judge(on_shared_gpu(uses));
  ASSERT_EQ(judgement.verdict, Verdict::grows);
  EXPECT_EQ(judgement.findings[0].metric, Metric::cuda_external);
  EXPECT_EQ(judgement.findings[0].bytes_per_step, 4 * mib);
  EXPECT_EQ(judgement.gpus.at(0).peak_of_others, 9 * gib);
}

TEST(ExternalMemory, AnotherProcesssLeakIsNeverOurs) {
  const auto twins = [](std::int64_t step, Bytes reserved) {
    return Uses{{700, reserved + step * 4 * mib}, {800, reserved}};
  };
  const Judgement unsure = judge(on_shared_gpu(twins));
  EXPECT_FALSE(unsure.peaks.contains(Metric::cuda_external));
  EXPECT_THAT(unsure.reason, testing::HasSubstr("was not measured"));
  const Judgement known = judge(on_shared_gpu(twins, {700}));
  EXPECT_EQ(known.verdict, Verdict::flat);
  EXPECT_EQ(known.peaks.at(Metric::cuda_external), 0);
}

TEST(DeviceJudge, NamesTheDeviceThatLeaksAndAStrayContext) {
  Trial trial = made_trial(100, climbing(0));
  auto& ranks = trial.series.processes;
  ranks.push_back(ranks[0]);
  ranks[0].rank = 0;
  ranks[1].rank = 1;
  add_gpu(ranks[0], 16 * gib, [](auto) { return DeviceSample{.allocated = gib}; });
  add_gpu(ranks[1], 16 * gib, [](auto) { return DeviceSample{}; });
  add_gpu(
      ranks[1], 16 * gib,
      [](std::int64_t step) { return DeviceSample{.index = 1, .allocated = step * 64 * mib}; }, "GPU-1");
  const Judgement judgement = judge(trial);
  ASSERT_EQ(judgement.findings.size(), 1);
  EXPECT_EQ(judgement.findings[0].rank, 1);
  EXPECT_EQ(judgement.findings[0].device, 1);
  EXPECT_EQ(judgement.findings[0].forecast.value().steps, 256 - 99);
  EXPECT_THAT(judgement.gpus, testing::ElementsAre(testing::Field(&GpuSummary::intrudes_on, std::nullopt),
                                                   testing::Field(&GpuSummary::intrudes_on, 0),
                                                   testing::Field(&GpuSummary::intrudes_on, std::nullopt)));
}

TEST(DeviceJudge, AnOomWithRoomInTheReserveIsFragmentation) {
  const auto kind_with = [](Bytes allocated) {
    Trial trial = made_trial(20, climbing(0));
    ProcessSeries& process = trial.series.processes[0];
    add_gpu(process, 16 * gib,
            [&](auto) { return DeviceSample{.allocated = allocated, .reserved = 15 * gib}; });
    process.last_refusal = {process.samples.back().time, 2 * gib, false, 0};
    trial.ending = Ending::oom;
    return judge(trial).findings.at(0).kind;
  };
  EXPECT_EQ(kind_with(9 * gib), Kind::fragmentation);
  EXPECT_EQ(kind_with(14 * gib), Kind::peak);
}

TEST(DeviceJudge, OnlyAGuessThatMaySteerLeavesTheVerdictOpen) {
  Trial trial = made_trial(100, climbing(0));
  trial.series.virtual_reads = {0, {{"train.py:3", "log", 100, false}}};
  EXPECT_EQ(judge(trial).verdict, Verdict::flat);
  trial.series.virtual_reads->guessed.push_back({"train.py:9", "stop", 1, true});
  EXPECT_EQ(judge(trial).verdict, Verdict::inconclusive);
  EXPECT_THAT(judge(trial).reason, testing::HasSubstr("train.py:9"));
}

}  // namespace
}  // namespace membisect
