// Bisects on a bad day. Each must end with the same culprit, the user's files as they were, and no process
// left.

#include <fmt/format.h>

#include <csignal>
#include <random>

#include "model/text.hpp"
#include "tests/support/rig.hpp"

namespace membisect {
namespace {

class Faults : public Sandbox {
 protected:
  /// `before` and `after` go around the loop.
  void write_workload(const std::string& before = "", const std::string& after = "") {
    write("notes.txt", "mine");
    write("job.py", fmt::format("import os, signal, subprocess, sys, time, leaky\n"
                                "open('notes.txt', 'w').write('overwritten')\n"
                                "{}\nfor _ in range(100):\n    leaky.step()\n{}\n",
                                before, after));
    variables["MARK"] = outside;
    files_ = snapshot(folder);
  }

  [[nodiscard]] Command bisect_command(Words options = {}) const {
    options.insert(options.end(), {"--json", "--no-diagnose", "--good", "leaky==1.0", "--bad", "leaky==1.13",
                                   "--", "python", "job.py"});
    return command(options);
  }

  /// Runs a script in which "$@" is the command. It then waits for the processes that the command started, so
  /// that it is not this test's own supervisor that ends them.
  [[nodiscard]] Output run_in_shell(const std::string& script, Command inner, Words launcher = {}) const {
    inner.environment.erase("MARK");
    launcher.insert(launcher.end(), {"bash", "-c",
                                     fmt::format(R"((export MARK='{0}'; {1}); code=$?
for _ in {{1..300}}; do grep -qsxz 'MARK={0}' /proc/[0-9]*/environ || exit $code; sleep 0.1; done
echo a process was left >&2; exit 99)",
                                                 outside.string(), script),
                                     "bash"});
    inner.arguments.insert(inner.arguments.begin(), launcher.begin(), launcher.end());
    return run_captured(inner, 600);
  }

  Json expect_the_culprit(const Output& output) const {  // NOLINT(modernize-use-nodiscard)
    EXPECT_EQ(output.status.code, 0) << output.errors;
    EXPECT_EQ(snapshot(folder), files_);
    const Json result = Json::parse(output.out);
    EXPECT_THAT(culprits_in(result), ElementsAre("leaky 1.8 -> 1.10")) << output.errors;
    return result;
  }

  Json expect_the_culprit_with(const Words& options = {}) const {  // NOLINT(modernize-use-nodiscard)
    return expect_the_culprit(run_in_shell(R"("$@")", bisect_command(options)));
  }

  /// A half-built environment would crash its trial, and the search would step around it.
  static void expect_nothing_skipped(const Json& result) {
    for (const Json& line : result["evidence"]) EXPECT_NE(line["result"], "skipped") << line;
  }

  /// How many trials a run said that it had finished. Those that confirm are never reused.
  static int finished_in(const std::string& progress) {
    return static_cast<int>(std::ranges::count_if(split(progress, '\n'), [](std::string_view line) {
      const bool is_result = contains(line, "good: ") || contains(line, "bad: ") || contains(line, " end: ");
      return is_result && !contains(line, "to confirm");
    }));
  }

  /// Kills a first bisect after that share of the time that a whole one takes.
  void kill_at_seeded_moments(int count) {
    write_workload("subprocess.Popen(['sleep', '600'], start_new_session=True)");
    const Seconds started = monotonic_seconds();
    expect_the_culprit_with();
    const Seconds whole = monotonic_seconds() - started;
    std::mt19937 random(10);  // NOLINT(bugprone-random-generator-seed)
    int killed = 0;
    for (int round = 0; killed < count && round < 2 * count; ++round) {
      start_afresh();
      const Seconds moment = std::uniform_real_distribution(0.0, whole)(random);
      SCOPED_TRACE(fmt::format("killed after {:.3f} of {:.3f} s", moment, whole));
      const Output first = run_in_shell(fmt::format(R"("$@" & sleep {:.3f}; kill -KILL $!; wait $!)", moment),
                                        bisect_command());
      EXPECT_THAT(first.status.code, testing::AnyOf(0, 128 + SIGKILL)) << first.errors;
      killed += first.status.code == 0 ? 0 : 1;
      expect_to_carry_on_from(first);
    }
    RecordProperty("killed", killed);
    EXPECT_GT(killed, 0);
  }

  void expect_to_carry_on_from(const Output& first) const {
    const Json result = expect_the_culprit_with();
    expect_nothing_skipped(result);
    EXPECT_GE(result["trials_cached"], finished_in(first.errors)) << first.errors;
  }

  void start_afresh() const {
    for (const fs::path& used : {folder / ".membisect", outside / "the cache", outside / "uv"})
      remove_tree(used);
  }

 private:
  StringMap files_;
};

using FullFaults = Faults;

TEST_F(Faults, SigkillAtAnyMomentLosesNothing) { kill_at_seeded_moments(1); }

TEST_F(FullFaults, SigkillAtFiftyMomentsLosesNothing) { kill_at_seeded_moments(50); }

TEST_F(Faults, AnIndexThatFailsHalfwayIsNoEvidence) {
  write_workload();
  write("../fault", "");
  const Descriptor port = memory_file();
  const Child server({{TEST_PYTHON, SOURCE_DIR "/tests/support/failing_index.py", BUILD_DIR "/tests/index",
                       outside / "fault"}},
                     port, port);
  ASSERT_TRUE(eventually([&] { return read_file_if_exists(port.path()).value_or("").ends_with('\n'); }));
  variables["UV_DEFAULT_INDEX"] = fmt::format("http://127.0.0.1:{}", std::stoi(read_file(port.path())));
  variables["UV_HTTP_RETRIES"] = "0";
  variables["NO_PROXY"] = variables["no_proxy"] = "127.0.0.1";
  Output failed;
  for (const char* fault : {"503", "429", "cut", "hang up"}) {
    write("../fault", fault);
    failed = run_in_shell(R"("$@")", bisect_command());
    EXPECT_EQ(failed.status.code, 3) << fault << failed.errors;
    EXPECT_THAT(failed.errors, HasSubstr("check the network")) << fault;
  }
  EXPECT_GE(finished_in(failed.errors), 2);
  write("../fault", "");
  expect_to_carry_on_from(failed);
}

// The state folder and the caches lie on a small disk, which the fourth trial fills.
TEST_F(Faults, AFullDiskStopsItAndLosesNothing) {
  const Words own_mounts{"/usr/bin/unshare", "--map-root-user", "--mount"};
  if (!run_captured({{own_mounts[0], own_mounts[1], own_mounts[2], "true"}}).status.succeeded())
    GTEST_SKIP() << "a small disk needs user namespaces";
  const fs::path disk = outside / "disk";
  write("../trials", "");
  write_workload(R"(open("../trials", "a").write("x")
if os.path.getsize("../trials") == 4:
    subprocess.run("cat /dev/zero >../disk/filler", shell=True)
    print("a line for the log" * 1000))");
  for (const bool holds_the_cache : {false, true}) {
    start_afresh();
    write("../trials", "");
    fs::create_directory(disk);
    if (holds_the_cache) variables["MEMBISECT_CACHE"] = disk / "cache";
    const Output output = run_in_shell(
        R"(mount -t tmpfs -o size=64m tmpfs ../disk
"$@" 2>../first >/dev/null; echo "exit $?" >>../first; rm ../disk/filler; "$@")",
        bisect_command({"--state", disk / "state", "--keep-writes", disk, "--keep-writes", "../trials"}),
        own_mounts);
    const std::string first = read_file(outside / "first");
    EXPECT_THAT(first, testing::AllOf(HasSubstr("free some"), HasSubstr("exit 3")));
    const Json result = expect_the_culprit(output);
    expect_nothing_skipped(result);
    EXPECT_EQ(result["trials_cached"], 3) << first;
  }
}

TEST_F(FullFaults, AReleaseThatHangsAndIgnoresSigtermIsSteppedAround) {
  write_workload(R"(from importlib.metadata import version
signal.signal(signal.SIGTERM, signal.SIG_IGN)
subprocess.Popen(["sleep", "600"], start_new_session=True)
if version("leaky") in ("1.5", "1.6", "1.7"):
    time.sleep(600))");
  EXPECT_THAT(expect_the_culprit_with({"--timeout", "5s"})["evidence"].dump(), HasSubstr("timed out"));
}

class Printing : public Faults {
 protected:
  /// Returns the log of a trial that printed that many mebibytes.
  std::string log_after(int mebibytes, bool in_a_bisect) {
    write_workload(fmt::format(R"(print("the first line")
for _ in range({}):
    sys.stdout.buffer.write(b"x" * ((1 << 20) - 1) + b"\n"))",
                               mebibytes),
                   "print('the last line', os.fstat(1).st_blocks * 512 < 1 << 29)");
    if (in_a_bisect) {
      expect_the_culprit_with();
    } else {
      std::ignore = answer({"run", "leaky==1.0", "--", "python", "job.py"}, 0);
    }
    return read_file(fs::directory_iterator(folder / ".membisect/logs")->path());
  }

  static void expect_both_ends_of(const std::string& log) {
    EXPECT_LT(log.size(), 17 * mib);
    EXPECT_TRUE(log.starts_with("the first line\n"));
    EXPECT_TRUE(contains(log, "of output left out here"));
    EXPECT_EQ(last_lines(log, 1), "the last line True");
    EXPECT_EQ(log.find('\0'), std::string::npos);
  }
};

using FullPrinting = Printing;

TEST_F(Printing, ALongLogKeepsItsEnds) { expect_both_ends_of(log_after(40, false)); }

TEST_F(FullPrinting, GigabytesDoNotFillTheDisk) { expect_both_ends_of(log_after(2048, true)); }

}  // namespace
}  // namespace membisect
