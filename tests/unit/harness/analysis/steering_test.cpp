#include "harness/analysis/verdict/steering.hpp"

#include <gmock/gmock.h>

#include "tests/support/made_series.hpp"

namespace membisect {
namespace {

using testing::HasSubstr;

TEST(OtherGuesses, KeepAVerdictWhenMemoryBehavesAlike) {
  EXPECT_EQ(other_behaviour_in(leaking(0), leaking(0), ""), "");
  EXPECT_EQ(other_behaviour_in(leaking(mib, 60), leaking(mib), ""), "");
}

TEST(OtherGuesses, OverturnItWhenMemoryDoesNot) {
  EXPECT_THAT(other_behaviour_in(leaking(mib), leaking(0), ""), HasSubstr("it had a leak of 1.0 MiB"));
  EXPECT_THAT(other_behaviour_in(leaking(0), leaking(mib), ""), HasSubstr("times as fast"));
  EXPECT_THAT(other_behaviour_in(made_trial(100, [](auto) { return 50 * mib; }), leaking(0), ""),
              HasSubstr("it kept 49.0 MiB more"));
  Trial ran_out = leaking(0);
  ran_out.ending = Ending::oom;
  EXPECT_EQ(other_behaviour_in(ran_out, leaking(0), ""), "it ran out of memory");
}

}  // namespace
}  // namespace membisect
