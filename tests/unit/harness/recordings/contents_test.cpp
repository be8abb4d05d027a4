#include "harness/injected/recording_format/contents.hpp"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <numeric>
#include <set>

namespace membisect::recording {
namespace {

Numbers stand_in_for(const Numbers& values, Reading reading) {
  return values_like(summary_of(values, reading), static_cast<Number>(values.size()));
}

Numbers some_between(Number least, Number end) {
  return *rc::gen::nonEmpty(rc::gen::container<Numbers>(rc::gen::inRange(least, end)));
}

RC_GTEST_PROP(Contents, LabelsStayValidAndAsManyAreIgnoredAndDistinct, ()) {
  Numbers labels = some_between(-1, 50);
  std::ranges::replace(labels, -1, -100);
  const Numbers made = stand_in_for(labels, Reading::indices);
  RC_ASSERT(std::ranges::count(made, -100) == std::ranges::count(labels, -100));
  RC_ASSERT(std::set(made.begin(), made.end()).size() == std::set(labels.begin(), labels.end()).size());
  RC_ASSERT(std::ranges::max(made) == std::ranges::max(labels));
  RC_ASSERT(std::ranges::all_of(made, [](Number label) { return label == -100 || label >= 0; }));
}

RC_GTEST_PROP(Contents, LengthsKeepTheirSumAndOrder, ()) {
  Numbers lengths = some_between(1, 200);
  std::ranges::sort(lengths, std::greater());
  const Numbers made = stand_in_for(lengths, Reading::counts);
  RC_ASSERT(std::reduce(made.begin(), made.end()) == std::reduce(lengths.begin(), lengths.end()));
  RC_ASSERT(made.front() == lengths.front());
  RC_ASSERT(std::ranges::is_sorted(made, std::greater()));
}

RC_GTEST_PROP(Contents, AMaskKeepsItsCountAndNothingElse, ()) {
  const Numbers mask = some_between(0, 9);
  const Numbers made = stand_in_for(mask, Reading::mask);
  RC_ASSERT(std::ranges::count(made, 0) == std::ranges::count(mask, 0));
  RC_ASSERT(std::ranges::max(made) <= 1);
}

}  // namespace
}  // namespace membisect::recording
