#include "harness/analysis/verdict/judge.hpp"

#include <gmock/gmock.h>

#include "harness/analysis/series/series_format.hpp"
#include "harness/analysis/verdict/forecast.hpp"
#include "harness/analysis/verdict/growth.hpp"
#include "harness/util/files.hpp"
#include "model/errors.hpp"
#include "tests/support/made_series.hpp"

namespace membisect {
namespace {

using testing::HasSubstr;

TEST(Judge, GrowthBelowTheMinimumIsNoFinding) {
  const Trial trial = made_trial(100, climbing(kib));
  EXPECT_EQ(judge(trial).verdict, Verdict::flat);
  EXPECT_THAT(judge(trial).reason, HasSubstr("100 steps"));
  EXPECT_EQ(judge(trial, {.min_growth = 10 * kib}).verdict, Verdict::grows);
}

TEST(Judge, IsNeverFlatWithoutEvidence) {
  EXPECT_EQ(judge(made_trial(4, climbing(0))).verdict, Verdict::inconclusive);
  Trial trial = made_trial(100, climbing(0));
  EXPECT_EQ(judge(trial, {.step_loop = "train.py:99"}).verdict, Verdict::inconclusive);
  trial.ending = Ending::timeout;
  EXPECT_EQ(judge(trial).verdict, Verdict::inconclusive);
  trial.ending = Ending::crash;
  EXPECT_EQ(judge(trial).verdict, Verdict::broken);
}

// The heap of a healthy Trainer job, in KiB: ten batches of training and five of evaluation, three times
// over.
TEST(Judge, ALoadersCallsDoNotOverruleTheTrainingLoopAroundThem) {
  const std::vector<Bytes> heap{5609, 5631, 6046, 6098, 6119, 6140, 6182, 6214, 6245, 6276, 6306, 6276, 6128,
                                6241, 6352, 6459, 6565, 6752, 6772, 6789, 6820, 6849, 6878, 6910, 6795, 6825,
                                6853, 6937, 6885, 6991, 7097, 7202, 7308, 7480, 6960, 6994, 7018, 7048, 7077,
                                7107, 7136, 7168, 6925, 6989, 6955, 7061, 7166, 7272, 7378};
  const std::vector<Bytes> at_backward{5847, 6195, 6243, 6271, 6297, 6335, 6369, 6400, 6431, 6349,
                                       6881, 6920, 6945, 6975, 7004, 7035, 6991, 6952, 6980, 7009,
                                       7068, 7099, 7130, 7158, 7186, 7216, 7245, 7275, 7162, 7062};
  Trial trial{.seconds = 5};
  ProcessSeries& process =
      trial.series.processes.emplace_back(ProcessSeries{.pid = 1, .python_version = "3.12.1"});
  process.loops = {{1, {LoopKind::call, "dataloader.py", "__next__", 729}},
                   {2, {LoopKind::library, "trainer.py", "_inner_training_loop", 2537}},
                   {3, {LoopKind::call, "autograd.py", "backward", 243, 0, 2}}};
  for (std::size_t at = 0; at < heap.size(); ++at) {
    const bool trains = at > 0 && (at - 1) % 16 < 10;
    for (std::int64_t loop = 1; loop <= (trains ? 3 : 1); ++loop) {
      const Bytes bytes = kib * (loop == 3 ? at_backward.at(process.loops[3].iterations) : heap[at]);
      process.samples.push_back({.time = 0.1 * static_cast<double>(at) + 0.01 * static_cast<double>(loop),
                                 .loop = loop,
                                 .iteration = process.loops[loop].iterations++,
                                 .entry = 1,
                                 .heap = bytes,
                                 .heap_peak = bytes});
    }
  }
  EXPECT_EQ(judge(trial, {.step_loop = "dataloader.py:729"}).verdict, Verdict::grows);
  EXPECT_EQ(judge(trial).verdict, Verdict::flat) << judge(trial).reason;
}

TEST(Judge, LoadingDataBeforeTheMainLoopIsNoLeak) {
  Trial trial = made_trial(200, climbing(mib));
  trial.series.processes[0].loops[10].gathering = Gathering::used;
  add_loop(trial, 20, 300, [](auto) { return 201 * mib; });
  const Judgement judgement = judge(trial);
  EXPECT_EQ(judgement.verdict, Verdict::flat);
  EXPECT_EQ(judgement.step, "train.py:20");
  EXPECT_EQ(judgement.findings.at(0).shape, Shape::plateau);
}

TEST(Judge, AClimbThatMayBeLoadingOrALeakIsLeftOpenUntilTheLoopIsNamed) {
  Trial then_short = made_trial(200, climbing(mib));
  add_loop(then_short, 20, 100, [](auto) { return 201 * mib; });
  EXPECT_EQ(judge(then_short).verdict, Verdict::inconclusive);
  EXPECT_EQ(judge(then_short, {.step_loop = "train.py:10"}).verdict, Verdict::grows);
  EXPECT_EQ(judge(then_short, {.step_loop = "train.py:20"}).verdict, Verdict::flat);
  Trial at_the_end = made_trial(1000, climbing(0));
  add_loop(at_the_end, 20, 50, climbing(mib));
  EXPECT_THAT(judge(at_the_end).reason, HasSubstr("--step train.py:20"));
}

TEST(Judge, AnInterpreterThatStartsSlowlyIsNoLeak) {
  Trial trial = leaking(0);
  std::vector<Sample>& samples = trial.series.processes[0].samples;
  for (Sample& one : samples) {
    one.time += 2;
    one.import_heap = 4 * mib;
  }
  for (int at = 50; at-- > 0;)
    samples.insert(samples.begin(),
                   {.time = 0.04 * at, .loop = -1, .heap = at * 100 * kib, .heap_low = at * 100 * kib});
  samples.erase(samples.begin() + 51, samples.end());
  for (int at = 1; at <= 50; ++at)
    samples.push_back(
        {.time = 2.01 + 0.02 * at, .loop = -1, .heap = mib, .import_heap = 4 * mib, .heap_low = mib});
  EXPECT_EQ(judge(trial).verdict, Verdict::flat) << judge(trial).reason;
  EXPECT_TRUE(growths_in(trial.series).empty());
}

/// A reading every 10 ms, outside any loop.
Trial without_loops(int readings, const BytesAt& heap) {
  Trial trial = made_trial(readings, heap);
  trial.series.processes[0].loops.clear();
  for (Sample& one : trial.series.processes[0].samples)
    one = {.time = one.time, .loop = -1, .heap = one.heap, .heap_low = one.heap};
  return trial;
}

TEST(Judge, AFewStepsThatTakeNoTimeDoNotMakeLoadingOfTheClimbBeforeThem) {
  Trial trial = without_loops(40, climbing(mib));
  ProcessSeries& process = trial.series.processes[0];
  process.loops[20] = {LoopKind::user, "train.py", "<module>", 20, 6};
  for (int step = 0; step < 6; ++step)
    process.samples.push_back({.time = trial.seconds + 1e-5 * (step + 1),
                               .loop = 20,
                               .iteration = step,
                               .entry = 1,
                               .heap = 40 * mib,
                               .heap_low = 40 * mib});
  EXPECT_EQ(judge(trial).verdict, Verdict::inconclusive) << judge(trial).reason;
}

TEST(Forecast, NeedsATimeOrSteps) {
  Series series = leaking(mib).series;
  series.capacity = {.memory = 1000 * mib};
  Finding climb{.shape = Shape::linear, .metric = Metric::host_heap};
  EXPECT_FALSE(forecast_for(climb, {climb}, series));
  climb.bytes_per_second = 10 * mib;
  EXPECT_EQ(forecast_for(climb, {climb}, series).value().seconds, 100);
  series.virtual_reads.emplace();
  EXPECT_FALSE(forecast_for(climb, {climb}, series));
}

std::string recorded_series() { return read_file(SOURCE_DIR "/tests/fixtures/series-v1.tsv"); }

TEST(SeriesFormat, Version1IsReadAndJudged) {
  const Judgement judgement = judge({.series = parse_series(recorded_series())});
  EXPECT_EQ(judgement.verdict, Verdict::grows);
  EXPECT_EQ(judgement.steps, 20);
  EXPECT_EQ(parse_series(recorded_series()).origin.host, "node7");
  EXPECT_EQ(judgement.findings.at(0).step, "job.py:2");
  EXPECT_NEAR(judgement.findings.at(0).bytes_per_step.value(), 100'000, 200);
}

TEST(SeriesFormat, Version2IsReadAndJudged) {
  const Series series = parse_series(read_file(SOURCE_DIR "/tests/fixtures/series-v2.tsv"));
  EXPECT_EQ(series.processes.at(0).loops.at(0).gathering, Gathering::unused);
  EXPECT_GT(series.processes.at(0).samples.back().busy, 0);
  EXPECT_EQ(series.tree.at(0).shared, 0);
  EXPECT_NEAR(judge({.series = series}).findings.at(0).bytes_per_step.value(), 100'000, 200);
}

TEST(SeriesFormat, AHolderOfEitherVersionIsRead) {
  const auto holder_in = [](const std::string& fields) {
    const Series series = parse_series("process\t7\t0\t-1\t0\nholder\t7\tobject\t" + fields + "\n");
    return series.processes.at(0).diagnosis.value().holder.value();
  };
  EXPECT_EQ(holder_in("list 'kept'").text, "list 'kept'");
  const Holder holder = holder_in("list 'net.kept[0]' in fit()\tjob torch\tlist\tnet.kept[0]\tfit");
  EXPECT_EQ(holder.packages, (std::vector<std::string>{"job", "torch"}));
  EXPECT_EQ(holder.type, "list");
  EXPECT_EQ(holder.attribute(), "kept");
  EXPECT_EQ(holder.function, "fit");
}

TEST(SeriesFormat, APatchWhoseTargetIsGoneIsKept) {
  EXPECT_EQ(parse_series("process\t7\t0\t-1\t0\nunpatched\t7\tlibrary.gone\t\n").unpatched,
            std::set<std::string>{"library.gone"});
}

TEST(SeriesFormat, CutAtAnyByteKeepsEveryWholeSample) {
  const std::string text = recorded_series();
  std::size_t whole_samples = 0;
  for (std::size_t size = 1, line_start = 0; size <= text.size(); ++size) {
    if (text[size - 1] == '\n')
      whole_samples += text.compare(std::exchange(line_start, size), 6, "sample") == 0 ? 1 : 0;
    const Trial trial{.series = parse_series(text.substr(0, size))};
    ASSERT_EQ(trial.series.processes.empty() ? 0 : trial.series.processes[0].samples.size(), whole_samples)
        << size;
    ASSERT_NE(judge(trial, {.min_growth = 1}).verdict, Verdict::flat) << size;
  }
}

TEST(SeriesFormat, ANewerVersionIsRefused) {
  EXPECT_THROW(parse_series("membisect-series\t3\t/work\n"), UsageError);
}

}  // namespace
}  // namespace membisect
