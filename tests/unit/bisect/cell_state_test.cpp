#include "bisect/matrix/cell_state.hpp"

#include <gmock/gmock.h>

#include <iostream>
#include <random>

#include "bisect/matrix/figures.hpp"
#include "model/text.hpp"
#include "tests/support/made_cell_runs.hpp"

namespace membisect {
namespace {

/// A word a night: its peak in MiB, and `b` for broken, `l` for a leak, `f` for a faster one, `o` for an OOM,
/// `s` for few steps, `a` for accepted.
std::vector<CellRun> history_of(std::string_view words) {
  std::vector<CellRun> cell_runs;
  for (const std::string_view word : split(words, ' ')) {
    CellRun& cell_run = cell_runs.emplace_back(
        night_on(static_cast<int>(cell_runs.size()), std::atoi(word.data()) * mib, Metric::cpu_tensors));
    if (contains(word, "l") || contains(word, "f")) {
      Figure& tensors = cell_run.figures[0];
      cell_run.verdict = Verdict::grows;
      tensors.leak = contains(word, "l") ? mib : 2 * mib;
      *tensors.peak += tensors.leaked = 200 * tensors.leak;
    }
    if (contains(word, "b")) cell_run.verdict = Verdict::broken;
    if (contains(word, "o")) cell_run.verdict = Verdict::oom;
    if (contains(word, "s")) cell_run.steps = 20;
    cell_run.is_accepted = contains(word, "a");
  }
  return cell_runs;
}

std::string statuses_of(std::string_view words) {
  std::vector<std::string> names;
  for (const Status status : cell_state_of(history_of(words)).statuses) names.emplace_back(name_of(status));
  return join(names, " ");
}

TEST(CellStates, FollowTheNights) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"b 900l 900o 1000 1020", "broken no-baseline no-baseline baseline passed"},
      {"1000 1100 1100 b 1100 1000 1000", "baseline regressed known broken known cured passed"},
      {"1000 1020 1040", "baseline passed regressed"},
      {"1000 500 1000", "baseline passed passed"},
      {"1000 1100 1100a 1100 1200", "baseline regressed baseline passed regressed"},
      {"1000 1100 1300 1100 1000", "baseline regressed regressed known cured"},
      {"1000 1032 1028 1032 1010", "baseline regressed known known cured"},
      {"1000 1500 1020", "baseline regressed cured"},
      {"1000 1000l 1000l 1000f 1000o 1000o 1000", "baseline regressed known regressed regressed known cured"},
      {"1000 1000l 1100", "baseline regressed regressed"},
      {"1000la 1000l 1000f 1000", "baseline passed regressed cured"},
      {"1000 1100 900s 1100s", "baseline regressed inconclusive known"},
      {"4 5", "baseline passed"}};
  for (const auto& [cell_runs, expected] : cases) EXPECT_EQ(statuses_of(cell_runs), expected) << cell_runs;
}

TEST(CellStates, FindTheNightOfTheChange) {
  const auto found = [](const char* words) {
    const Regression regression = cell_state_of(history_of(words)).regression.value();
    return std::tuple(regression.last_good, regression.changed, regression.is_creep);
  };
  EXPECT_EQ(found("1000 1010 1020 b b 1200 1200"), std::tuple(2, 5, false));
  EXPECT_EQ(found("1000 1000 1028 1028 1032"), std::tuple(1, 2, false));
  EXPECT_EQ(found("1000 1000 1000 1008 1016 1024 1032"), std::tuple(2, 3, true));
  EXPECT_EQ(found("1000 1000 1000l 1100"), std::tuple(1, 2, false));
  EXPECT_EQ(found("1000 1100 1100 1300"), std::tuple(2, 3, false));
}

TEST(CellStates, AProgramThatLeftTheGpuDoesNotPass) {
  const std::vector cell_runs{night_on(0, gib, Metric::cuda_allocated), night_on(1, gib)};
  EXPECT_EQ(cell_state_of(cell_runs).status, Status::inconclusive);
}

TEST(CellStates, ALeakThatDoesNotRepeatIsNeitherAnAlarmNorAPass) {
  const std::vector<CellRun> trials = history_of("1000l 1000 b");
  EXPECT_EQ(after_repeat(trials[0], trials[1]).verdict, Verdict::inconclusive);
  EXPECT_EQ(after_repeat(trials[0], trials[2]).verdict, Verdict::grows);
}

/// A cell whose trials scatter, run as the matrix runs it: some nights are measured twice.
class SimulatedCell {
 public:
  SimulatedCell(Metric metric, double deviation, unsigned seed)
      : metric_(metric), deviation_(deviation), random_(seed) {}

  Status next_night(double level) {
    cell_runs_.push_back(trial_at(level));
    if (const Status status = cell_state_of(cell_runs_).status; !needs_second_trial(status)) return status;
    cell_runs_.back() = after_repeat(cell_runs_.back(), trial_at(level));
    return cell_state_of(cell_runs_).status;
  }

  /// Without replaying the history every night: only those that need a second trial are looked at again.
  std::ptrdiff_t alarms_in(int count) {
    for (int day = 0; day < count; ++day) cell_runs_.push_back(trial_at(1));
    for (std::size_t at = 0;; ++at) {
      const std::vector<Status> statuses = cell_state_of(cell_runs_).statuses;
      while (at < statuses.size() && !needs_second_trial(statuses[at])) ++at;
      if (at == statuses.size()) return std::ranges::count(statuses, Status::regressed);
      cell_runs_[at] = after_repeat(cell_runs_[at], trial_at(1));
    }
  }

 private:
  /// Student's t, since real noise has outliers.
  CellRun trial_at(double level) {
    const double scatter = deviation_ * std::student_t_distribution<>(4)(random_) / std::sqrt(2);
    return night_on(static_cast<int>(cell_runs_.size()), std::llround(level * std::exp(scatter) * 4 * gib),
                    metric_);
  }

  Metric metric_;
  double deviation_;
  std::mt19937 random_;
  std::vector<CellRun> cell_runs_;
};

struct Scatter {
  Metric metric;
  double deviation;
};

// At least what docs/reference/figures.md lists as measured.
constexpr std::array<Scatter, 3> steady_metrics{
    {{Metric::cuda_allocated, 0}, {Metric::host_heap, 0.002}, {Metric::host_pss, 0.002}}};
constexpr Scatter pss_with_workers{Metric::host_pss, 0.14};

/// Each seed is another cell.
void expect_creep_to_be_caught(unsigned seeds) {
  for (const auto& [metric, deviation] : steady_metrics) {
    for (const int steady_nights : {1, 30}) {
      std::vector<int> delays;
      for (unsigned seed = 0; seed < seeds; ++seed) {
        SimulatedCell cell(metric, deviation, seed);
        for (int day = 0; day < steady_nights; ++day) cell.next_night(1);
        int delay = 1;
        while (delay < 200 && cell.next_night(std::pow(1.005, delay)) != Status::regressed) ++delay;
        delays.push_back(delay);
      }
      std::ranges::sort(delays);
      std::cout << fmt::format(
          "{} after {} steady nights: caught on night {} at the median, {} at the latest\n", name_of(metric),
          steady_nights, delays[seeds / 2], delays.back());
      EXPECT_LE(delays.back(), 14) << name_of(metric);
    }
  }
}

void expect_few_false_alarms(const Scatter& scatter, unsigned seeds) {
  std::ptrdiff_t all = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    const std::ptrdiff_t alarms = SimulatedCell(scatter.metric, scatter.deviation, seed).alarms_in(1000);
    EXPECT_LE(alarms, 1) << name_of(scatter.metric) << ", seed " << seed;
    all += alarms;
  }
  std::cout << fmt::format("{} with {:.1f}% of noise: {} false alarms in {} x 1000 nights\n",
                           name_of(scatter.metric), 100 * scatter.deviation, all, seeds);
}

TEST(SimulatedHistories, ACreepOfHalfAPercentIsCaughtWithin14Nights) { expect_creep_to_be_caught(100); }

TEST(SimulatedHistories, AThousandSteadyNightsGiveAtMostOneFalseAlarm) {
  for (const Scatter& scatter : steady_metrics) expect_few_false_alarms(scatter, 100);
  expect_few_false_alarms(pss_with_workers, 100);
}

TEST(SimulatedHistories, ACellLearnsItsOwnNoise) {
  // As when batches of random sizes set the peak. With the bare tolerance, a third of the nights would fail.
  std::ptrdiff_t alarms = 0;
  for (unsigned seed = 0; seed < 20; ++seed)
    alarms += SimulatedCell(Metric::cuda_allocated, 0.05, seed).alarms_in(1000);
  std::cout << alarms << " false alarms in 20 x 1000 nights\n";
  EXPECT_LE(alarms, 20);
}

}  // namespace
}  // namespace membisect
