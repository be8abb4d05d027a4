#include "bisect/driver/gpu_outcomes.hpp"

#include <gmock/gmock.h>

#include "bisect/search/search.hpp"
#include "tests/support/made_series.hpp"

namespace membisect {
namespace {

using testing::ElementsAre;

Trial needing(Bytes bytes, Bytes memory) {
  Trial trial = made_trial(10, climbing(0));
  ProcessSeries& process = trial.series.processes[0];
  add_gpu(process, memory, [&](auto) { return DeviceSample{.allocated = std::min(bytes, memory - gib)}; });
  if (bytes < memory) return trial;
  process.last_refusal = {process.samples.back().time, 2 * gib, false, 0};
  trial.ending = Ending::oom;
  return trial;
}

TEST(Capacity, IsLackingOnlyWhereTheGoodEndWouldNotFitEither) {
  EXPECT_EQ(
      shortage_on_bad_gpu(needing(30 * gib, 40 * gib), needing(30 * gib, 24 * gib)).value().finding.bytes,
      6 * gib);
  EXPECT_FALSE(shortage_on_bad_gpu(needing(2 * gib, 40 * gib), needing(30 * gib, 24 * gib)));
  EXPECT_FALSE(shortage_on_bad_gpu(needing(23 * gib, 24 * gib), needing(30 * gib, 24 * gib)));
}

TEST(VirtualOutcome, ClearsNothingThatItCannotSee) {
  const Point good{{"gpu", "4090"}, {"nccl", "2.21"}, {"cudnn", "9.1"}};
  const Point bad{{"gpu", "a100"}, {"nccl", "2.27"}, {"cudnn", "9.1"}};
  Conclusion found{.outcome = Outcome::found, .cleared = {"gpu", "nccl"}};
  limit_to_what_virtual_gpus_show(found, good, bad);
  EXPECT_EQ(found.outcome, Outcome::predicted);
  EXPECT_THAT(found.cleared, ElementsAre("gpu"));
  EXPECT_THAT(found.not_tested, ElementsAre("driver", "nccl"));
  Conclusion alike{Outcome::no_difference};
  limit_to_what_virtual_gpus_show(alike, good, bad);
  EXPECT_EQ(alike.outcome, Outcome::inconclusive);
}

/// torch 1 to 3 pin cudnn and cuda 1 to 3. A cuda cannot be had apart from its torch.
Conclusion search_where(const std::function<bool(const Point&)>& is_bad) {
  const auto at = [](const std::string& release) {
    return Point{{"torch", release}, {"cudnn", release}, {"cuda", release}};
  };
  const SearchSpace space{.good = {at("1"), Result::good},
                          .bad = {at("3"), Result::bad},
                          .leading = {"torch"},
                          .values_between =
                              [](const auto&, const std::string& from, const std::string& to) {
                                return from != "2" && to != "2" && from != to ? std::vector<std::string>{"2"}
                                                                              : std::vector<std::string>{};
                              },
                          .carried = {"cuda", "cudnn"},
                          .carrier = "torch"};
  std::vector<Answer> history;
  auto step = membisect::advance(space, history);
  for (; std::holds_alternative<NextTrial>(step); step = membisect::advance(space, history)) {
    const Question& question = std::get<NextTrial>(step).question;
    Point point = question.request.target;
    for (const char* library : {"cuda", "cudnn"}) {
      if (!question.request.required.contains(library)) point[library] = point["torch"];
    }
    const Result result = is_bad(point) ? Result::bad : Result::good;
    history.push_back({question, {point, point["cuda"] == point["torch"] ? result : Result::skipped}});
  }
  return std::get<Conclusion>(step);
}

TEST(CarriedLibraries, AreSwappedAcrossTorchsBoundary) {
  const Conclusion library = search_where([](const Point& point) { return point.at("cudnn") == "3"; });
  ASSERT_EQ(library.culprits.size(), 1);
  EXPECT_EQ(library.culprits[0].factor, "cudnn");
  EXPECT_THAT(library.cleared, ElementsAre("cuda", "torch"));
  const Conclusion torch = search_where([](const Point& point) { return point.at("torch") == "3"; });
  ASSERT_EQ(torch.culprits.size(), 1);
  EXPECT_EQ(torch.culprits[0].factor, "torch");
  EXPECT_THAT(torch.culprits[0].moved_with, ElementsAre("cuda"));
  EXPECT_THAT(torch.cleared, ElementsAre("cudnn"));
}

}  // namespace
}  // namespace membisect
