#include "reports/remedy.hpp"

#include <gmock/gmock.h>

namespace membisect {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string remedy_with(const Holder& holder) {
  return remedy_for({.shape = Shape::linear, .held_by = holder});
}

TEST(Remedies, FollowTheHolderAndNotItsDescription) {
  EXPECT_THAT(remedy_with({.type = "itertools.cycle"}), HasSubstr("afresh"));
  EXPECT_THAT(remedy_with({.packages = {"accelerate"}, .path = "helper._models"}), HasSubstr("free_memory"));
  EXPECT_THAT(remedy_with({.packages = {"transformers"}, .function = "evaluation_loop"}),
              HasSubstr("Trainer"));
  EXPECT_THAT(remedy_with({.packages = {"torch"}, .path = "net._forward_hooks"}), HasSubstr("hook"));
  EXPECT_THAT(remedy_with({.kind = HolderKind::native, .type = "StringIO"}), HasSubstr("written in C"));
  EXPECT_THAT(remedy_with({.kind = HolderKind::native}), HasSubstr("bisect"));
}

TEST(Remedies, OfAPeakFollowFromItsMakeupOrAreLeftOut) {
  const auto remedy_with_most = [](BlockRole role, const std::string& file = "") {
    return remedy_for(Finding{.kind = Kind::peak,
                              .causes = {{{.bytes = mib, .count = 4, .role = role, .file = file}}},
                              .by_role = {{role, mib}}});
  };
  EXPECT_THAT(remedy_with_most(BlockRole::activation), HasSubstr("checkpoint"));
  EXPECT_THAT(remedy_with_most(BlockRole::optimizer), HasSubstr("optimizer"));
  EXPECT_THAT(remedy_with_most(BlockRole::kept, "transformers/trainer_pt_utils.py"),
              HasSubstr("preprocess_logits"));
  EXPECT_EQ(remedy_with_most(BlockRole::other), "");
  EXPECT_EQ(remedy_for(Finding{.kind = Kind::peak}), "");
}

TEST(Remedies, AKeyThatReadsLikeALibrarysFunctionIsOnlyAKey) {
  const Holder holder{.text = "list 'logs[\"in evaluation_loop()\"]'",
                      .packages = {"transformers"},
                      .type = "list",
                      .path = "logs[\"in evaluation_loop()\"]"};
  EXPECT_THAT(remedy_with(holder), Not(HasSubstr("Trainer")));
}

}  // namespace
}  // namespace membisect
