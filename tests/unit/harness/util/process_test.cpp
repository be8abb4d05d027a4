#include <csignal>
#include <thread>

#include "harness/util/cache_entry.hpp"
#include "harness/util/scratch.hpp"
#include "model/text.hpp"
#include "tests/support/sandbox.hpp"

namespace membisect {
namespace {

using Process = Sandbox;

TEST_F(Process, ReportsOutputStatusAndSignalAndGivesNoInput) {
  const Output output = run_captured(
      {{"sh", "-c", R"(cat; printf %s "$1"; pwd >&2; exit 7)", "sh", "a 'b'\n$c"}, variables, folder});
  EXPECT_EQ(output.out, "a 'b'\n$c");
  EXPECT_EQ(trimmed(output.errors), folder.string());
  EXPECT_EQ(output.status.code, 7);
  EXPECT_EQ(run_captured({{"sh", "-c", "kill -SEGV $$"}}).status.signal, SIGSEGV);
  EXPECT_EQ(run_captured({{"no-such-program"}}).status.code, 127);
}

TEST_F(Process, LeavesNoOrphanEvenFromAnotherSession) {
  const Output output = run_captured({{"sh", "-c", "trap '' TERM; setsid sleep 600 & echo $!"}});
  EXPECT_FALSE(fs::exists("/proc/" + std::string(trimmed(output.out))));
}

TEST_F(Process, StopsACommandThatIgnoresSigterm) {
  const Output output = run_captured({{"sh", "-c", "trap '' TERM; sleep 600"}}, 0.5);
  EXPECT_TRUE(output.status.stopped);
  EXPECT_THAT(output.errors, HasSubstr("timed out"));
}

using Cache = Sandbox;

TEST_F(Cache, AnEntryIsFilledOnceAndAHalfBuiltOneIsReplaced) {
  const std::string entry(32, 'a');
  for (const char* file : {"/left-over", ".lock", ".use"}) write(entry + file, "");
  std::atomic<int> fills = 0;
  const auto build = [&] {
    ensure_cache_entry(folder / entry, [&]() -> Expected<void> {
      ++fills;
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      write(entry + "/whole", "");
      return {};
    });
    EXPECT_TRUE(fs::exists(folder / entry / "whole"));
  };
  std::thread other(build);
  build();
  other.join();
  EXPECT_EQ(fills, 1);
  EXPECT_FALSE(fs::exists(folder / entry / "left-over"));
}

TEST_F(Cache, ScratchIsSweptOnlyWhenAbandoned) {
  write("scratch-m123456/in-use", "membisect scratch-m123456\n");
  // As an earlier release left it.
  for (const char* file : {"scratch-killed/in-use", "sweep.lock"}) write(file, "");
  write("scratch-mining/file", "");
  write("scratch-a-copy/in-use", "membisect scratch-m123456\n");
  fs::create_directory_symlink("scratch-mining", folder / "scratch-linked");
  const Scratch first(folder);
  const Scratch second(folder);
  EXPECT_TRUE(fs::exists(first.path()));
  EXPECT_FALSE(fs::exists(folder / "scratch-killed"));
  EXPECT_FALSE(fs::exists(folder / "scratch-m123456"));
  for (const char* kept : {"scratch-linked/file", "scratch-a-copy"})
    EXPECT_TRUE(fs::exists(folder / kept)) << kept;
  EXPECT_FALSE(fs::exists(folder / "scratch-mining/in-use"));
}

}  // namespace
}  // namespace membisect
