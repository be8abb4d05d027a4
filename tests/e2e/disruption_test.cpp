// Bisects in which something is killed or cancelled while the third trial runs.

#include <fmt/format.h>

#include <csignal>

#include "model/text.hpp"
#include "tests/support/rig.hpp"

namespace membisect {
namespace {

class Disrupted : public Rig {
 protected:
  Disrupted() {
    write("../signals/trials", "");
    write("../signals/between", "");
    write("job.py", R"(import importlib.metadata, os, subprocess, sys, leaky
is_an_end = importlib.metadata.version("leaky") in ("1.6", "1.11")
for name in ["trials"] if is_an_end else ["trials", "between"]:
    with open(sys.argv[1] + "/" + name, "a") as file:
        file.write("x")
if not is_an_end and os.path.getsize(sys.argv[1] + "/between") == 1:
    subprocess.run("touch waiting; until [ -e go ]; do sleep 0.1; done", shell=True, cwd=sys.argv[1])
for _ in range(100):
    leaky.step()
)");
  }

  void launch() {
    output_.emplace(memory_file());
    Command bisect = command({"--json", "--good", "leaky==1.6", "--bad", "leaky==1.11", "--no-diagnose",
                              "--keep-writes", signals, "--", "python", "job.py", signals});
    // The shell outlives membisect, so that it is not this test's own supervisor that cleans up after it.
    bisect.arguments.insert(
        bisect.arguments.begin(),
        {"bash", "-c", R"((echo $BASHPID >../pid; exec "$@"); echo $? >../code; sleep 900)", "bash"});
    fs::remove(outside / "code");
    shells_.emplace_back(bisect, *output_, errors_);
  }

  void launch_until_search() {
    launch();
    eventually([&] { return fs::exists(signals / "waiting") || fs::exists(outside / "code"); });
    if (!fs::exists(signals / "waiting")) throw std::runtime_error(errors());
  }

  void signal_membisect(int signal) {
    kill(std::stoi(read_file(outside / "pid")), signal);
    EXPECT_EQ(exit_code(), 128 + signal) << errors();
  }

  int exit_code() {
    EXPECT_TRUE(
        eventually([&] { return read_file_if_exists(outside / "code").value_or("").ends_with('\n'); }));
    return std::stoi(read_file_if_exists(outside / "code").value_or("-1"));
  }

  void await_note(const std::string& text) {
    EXPECT_TRUE(eventually([&] { return contains(errors(), text); })) << errors();
  }

  /// `repeats` is the number of trials that were begun and did not count.
  void expect_the_culprit(std::size_t repeats) {
    write_file(signals / "go", "");
    ASSERT_EQ(exit_code(), 0) << errors();
    const Json result = Json::parse(read_file(output_->path()));
    EXPECT_THAT(culprits_in(result), ElementsAre("leaky 1.8 -> 1.10"));
    for (const Json& line : result["evidence"]) EXPECT_NE(line["result"], "skipped") << line;
    EXPECT_EQ(fs::file_size(signals / "trials"), result["evidence"].size() + repeats) << errors();
    EXPECT_THAT(leftovers(), IsEmpty());
    EXPECT_TRUE(!fs::exists(folder / ".membisect/jobs") || fs::is_empty(folder / ".membisect/jobs"));
  }

  void expect_pick_up_after_kill() {
    launch_until_search();
    signal_membisect(SIGKILL);
    launch();
    await_note("picking up the job");
    expect_the_culprit(0);
  }

  void expect_nothing_left_after(int signal) {
    launch_until_search();
    signal_membisect(signal);
    EXPECT_THAT(leftovers(), IsEmpty());
    launch();
    expect_the_culprit(1);
  }

  const fs::path signals = outside / "signals";

 private:
  [[nodiscard]] std::string errors() const { return read_file_if_exists(errors_.path()).value_or(""); }

  std::optional<Descriptor> output_;
  Descriptor errors_ = memory_file();
  std::list<Child> shells_;
};

TEST_F(Disrupted, ALostConnectionIsMadeAgainAndTheTrialGoesOn) {
  use_runner(start_sshd());
  launch_until_search();
  do_run({"pkill", "-KILL", "--parent", std::string(trimmed(read_file(sshd_folder / "ready")))});
  await_note("lost the connection to there");
  expect_the_culprit(0);
}

TEST_F(Disrupted, ACancelledJobRunsAgain) {
  use_runner(start_slurm());
  launch_until_search();
  do_run({"scancel", "--partition=all"});
  await_note("is CANCELLED");
  expect_the_culprit(1);
}

TEST_F(Disrupted, TheJobOfADeadNodeRunsOnTheOther) {
  use_runner(start_slurm());
  launch_until_search();
  const std::string node(trimmed(output_of({"squeue", "--noheader", "--format=%N"})));
  do_run({"scontrol", "update", "nodename=" + node, "state=down", "reason=test"});
  await_note("is NODE_FAIL");
  expect_the_culprit(1);
}

TEST_F(Disrupted, AKilledContainerRunsAgain) {
  use_runner(start_podman());
  launch_until_search();
  do_run({"podman", "kill", "--all"});
  await_note("stopped from outside");
  expect_the_culprit(1);
}

TEST_F(Disrupted, AfterSigkillTheJobOnAHostIsPickedUp) {
  use_runner(start_sshd());
  expect_pick_up_after_kill();
}

TEST_F(Disrupted, AfterSigkillTheJobOnSlurmIsPickedUp) {
  use_runner(start_slurm());
  expect_pick_up_after_kill();
}

TEST_F(Disrupted, AfterSigkillNoContainerIsLeft) {
  use_runner(start_podman());
  expect_nothing_left_after(SIGKILL);
}

TEST_F(Disrupted, CtrlCCancelsTheJobOnSlurm) {
  use_runner(start_slurm());
  expect_nothing_left_after(SIGINT);
}

TEST_F(Disrupted, CtrlCRemovesTheContainerOnAHost) {
  const std::string container = start_podman();
  use_runner(container + start_sshd());
  expect_nothing_left_after(SIGINT);
}

}  // namespace
}  // namespace membisect
