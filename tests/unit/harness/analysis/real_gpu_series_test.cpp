// Judges again the series that `ci/gpu-check --import` has taken from real GPUs.

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "harness/analysis/series/series_format.hpp"
#include "harness/analysis/verdict/judge.hpp"
#include "harness/util/files.hpp"
#include "harness/util/installation.hpp"

namespace membisect {
namespace {

std::vector<std::string> imported_series() {
  const std::string elsewhere = environment_variable("MEMBISECT_IMPORTED");
  std::vector<std::string> files;
  std::error_code absent;
  for (const auto& entry : fs::recursive_directory_iterator(
           fs::path(elsewhere.empty() ? SOURCE_DIR : elsewhere) / "tests/fixtures/real-gpus", absent)) {
    if (entry.path().extension() == ".tsv") files.push_back(entry.path());
  }
  return files;
}

using ImportedSeries = testing::TestWithParam<std::string>;

TEST_P(ImportedSeries, KeepsItsVerdictAndPeaks) {
  const auto expected = nlohmann::json::parse(read_file(fs::path(GetParam()).replace_extension(".json")));
  const Judgement judgement = judge({.ending = expected["verdict"] == "oom" ? Ending::oom : Ending::exit,
                                     .series = parse_series(read_file(GetParam()))});
  EXPECT_EQ(name_of(judgement.verdict), expected["verdict"].get<std::string>()) << judgement.reason;
  for (const Metric metric : {Metric::cuda_allocated, Metric::cuda_reserved, Metric::cuda_external})
    EXPECT_EQ(judgement.peaks.at(metric), expected["peaks"][std::string(name_of(metric))]) << name_of(metric);
}

INSTANTIATE_TEST_SUITE_P(RealGpus, ImportedSeries, testing::ValuesIn(imported_series()));
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(ImportedSeries);

}  // namespace
}  // namespace membisect
