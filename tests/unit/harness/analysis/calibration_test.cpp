#include <fmt/format.h>
#include <gtest/gtest.h>

#include "harness/analysis/verdict/judge.hpp"
#include "tests/unit/harness/analysis/generated_series.hpp"

namespace membisect {
namespace {

struct Tally {
  int series = 0;
  int growing = 0;
  int flat = 0;

  void count(const Judgement& judgement) {
    ++series;
    growing += judgement.verdict == Verdict::grows ? 1 : 0;
    flat += judgement.verdict == Verdict::flat ? 1 : 0;
  }
  [[nodiscard]] double percent_flat() const { return 100.0 * flat / series; }
  [[nodiscard]] double percent() const { return 100.0 * growing / series; }
};

/// Prints the rates in docs/reference/figures.md. The judge's constants were chosen on seeds from 100,000.
TEST(Calibration, FewBoundedSeriesGrowAndNearlyAllLeaksDo) {
  std::map<bool, Tally> by_truth;
  std::map<std::pair<bool, std::string>, Tally> by_family;
  for (unsigned seed = 0; seed < 16'000; ++seed) {
    const GeneratedSeries generated = generate_series(seed);
    const Judgement judgement = judge(generated.trial);
    by_truth[generated.leaks].count(judgement);
    by_family[{generated.leaks, generated.family}].count(judgement);
  }
  for (const auto& [family, tally] : by_family)
    fmt::print("| {} | {:.1f}% | {:.1f}% |\n", family.second, tally.percent(), tally.percent_flat());
  for (const auto& [leaks, tally] : by_truth)
    fmt::print("| all {} | {:.2f}% | {:.2f}% |\n", leaks ? "leaks" : "bounded", tally.percent(),
               tally.percent_flat());
  EXPECT_GE(by_truth[false].percent_flat(), 97);
  EXPECT_LE(by_truth[false].percent(), 0.5);
  EXPECT_GE(by_truth[true].percent(), 99);
}

}  // namespace
}  // namespace membisect
