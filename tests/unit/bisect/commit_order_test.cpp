#include "bisect/search/commit_order.hpp"

#include <gmock/gmock.h>

#include "bisect/driver/changed_code.hpp"

namespace membisect {
namespace {

Suspicion suspicion_of_change(const std::string& file, const std::string& hunk) {
  const Finding finding{.held_by = Holder{.path = "state.references"},
                        .causes = {{{.file = "lib/model.py", .function = "mask", .code = "m = full(n, n)"}}}};
  return suspicion_of("diff --git " + file + " " + file + "\n" + hunk, finding,
                      {"lib/model.py", "lib/state.py"});
}

TEST(CommitOrder, ACommitIsAsSuspectAsWhatItTouches) {
  EXPECT_EQ(suspicion_of_change("src/lib/unused.py", "+m = full(n, n)"), Suspicion::none);
  EXPECT_EQ(suspicion_of_change("README.md", "+m = full(n, n)"), Suspicion::none);
  EXPECT_EQ(suspicion_of_change("csrc/kernel.cpp", "+int x;"), Suspicion::loaded);
  EXPECT_EQ(suspicion_of_change("src/lib/state.py", "@@ -1 +1 @@ def mask(n):\n+x = 1"), Suspicion::loaded);
  EXPECT_EQ(suspicion_of_change("src/lib/model.py", "@@ -1 +1 @@ def mask(n):\n+x = 1"), Suspicion::function);
  EXPECT_EQ(suspicion_of_change("src/lib/model.py", "+    m = full(n, n)"), Suspicion::line);
  EXPECT_EQ(suspicion_of_change("src/lib/state.py", "+self.references = []"), Suspicion::line);
}

TEST(CommitOrder, FindsEveryGuiltyCommitWhereverTheHintPoints) {
  constexpr std::size_t last = 64;
  for (std::size_t guilty = 2; guilty <= last; guilty += 2) {
    for (std::size_t hint = 2; hint <= last; hint += 2) {
      std::vector<Suspicion> steps(last + 1);
      for (std::size_t at = 2; at <= last; at += 2)
        steps[at] = at == hint ? Suspicion::line : Suspicion::loaded;
      std::size_t good = 0;
      std::size_t bad = last;
      int trials = 0;
      for (; bad - good > 1; ++trials) {
        const std::size_t next = next_commit(steps, good, bad, true).value();
        (next >= guilty ? bad : good) = next;
      }
      EXPECT_EQ(bad, guilty);
      EXPECT_LE(trials, hint == guilty ? 2 : 8) << guilty << " " << hint;
    }
  }
  EXPECT_EQ(next_commit(std::vector<Suspicion>(4), 0, 3, true), std::nullopt);
}

TEST(ChangedCode, IsWhatLiesNearTheLine) {
  const std::string patch =
      "--- a\n+++ b\n@@ -1,2 +1,2 @@\n-far\n+away\n@@ -90,3 +100,3 @@ def f():\n same\n-old\n+new\n";
  EXPECT_EQ(patch_around(patch, 101), " same\n-old\n+new\n");
  EXPECT_EQ(patch_around(patch, 50), "");
}

}  // namespace
}  // namespace membisect
