#include <csignal>

#include "model/text.hpp"
#include "tests/support/sandbox.hpp"

namespace membisect {
namespace {

/// With an overlay where the system has one, and with the probe alone.
class View : public Sandbox, public testing::WithParamInterface<const char*> {};

TEST_P(View, AProgramThatOverwritesItsFolderHarmsNothing) {
  variables["MEMBISECT_NO_OVERLAY"] = GetParam();
  write("small.txt", "mine");
  for (const char* name : {"last.pt", "history.bin", "edited.bin", "best.pt"})
    write(fs::path("runs") / name, std::string(3'000'000, 'w'));
  fs::create_symlink("runs/best.pt", folder / "best");
  write("../beside.txt", "data");
  write("helper.py", "");
  write("job.py", R"(import os, shutil, sys, helper
assert open("small.txt").read() == "mine" and open("../beside.txt").read() == "data"
assert sys.stdin.read() == "" and os.environ["WANDB_MODE"] == "offline"
for name, mode in [("small.txt", "w"), ("runs/last.pt", "w"), ("runs/history.bin", "a"), ("runs/edited.bin", "r+"),
                   ("best", "w"), (sys.argv[1], "w")]:
    with open(name, mode) as file:
        file.write("x")
assert os.path.getsize("runs/history.bin") == 3_000_001 and os.path.getsize("runs/last.pt") == 1
os.replace("small.txt", "helper.py")
shutil.rmtree("runs")
for i in range(10):
    pass
)");
  const StringMap before = snapshot(folder);
  for (int trial = 0; trial < 2; ++trial) {
    EXPECT_EQ(answer({"run", "calm==1.0", "--", "python", "job.py", folder / "new.txt"}, 0)["verdict"],
              "flat");
  }
  EXPECT_EQ(snapshot(folder), before);
}

INSTANTIATE_TEST_SUITE_P(NoOverlay, View, testing::Values("0", "1"));

using InPlace = Sandbox;

TEST_F(InPlace, UsesTheRealFolder) {
  EXPECT_EQ(membisect({"run", "calm==1.0", "--in-place", "--", "touch", "made"}).status.code, 125);
  EXPECT_TRUE(fs::exists(folder / "made"));
}

class Interruption : public Sandbox, public testing::WithParamInterface<int> {};

TEST_P(Interruption, LeavesNoProcessAndTheSameCommandCarriesOn) {
  // The fourth trial starts a daemon, signals membisect and hangs.
  write("job.py", R"(import os, subprocess, sys, time, leaky
with open("../trials", "a") as file:
    file.write("x")
if os.path.getsize("../trials") == 4:
    daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
    with open("../pids", "w") as file:
        file.write(f"{os.getpid()} {daemon.pid}")
    pid, name = os.getppid(), ""
    while name != '(membisect)':
        membisect, (_, name, _, pid) = int(pid), open(f"/proc/{pid}/stat").read().split()[:4]
    os.kill(membisect, int(os.environ["SIGNAL"]))
    time.sleep(600)
for _ in range(100):
    leaky.step()
)");
  write("../trials", "");
  write("../pids", "");
  variables["SIGNAL"] = std::to_string(GetParam());
  // The shell waits for the processes to go, so that it is not this test's own supervisor that ends them.
  const Words search{"--good",        "leaky==1.0", "--bad", "leaky==1.13", "--keep-writes", "../trials",
                     "--keep-writes", "../pids",    "--",    "python",      "job.py"};
  Command first = command(search);
  first.arguments.insert(
      first.arguments.begin(),
      {"sh", "-c",
       R"("$@"; code=$?; for pid in $(cat ../pids); do while [ -e /proc/$pid ]; do sleep 0.1; done; done; exit $code)",
       "sh"});
  EXPECT_EQ(run_captured(first, 300).status.code, 128 + GetParam());
  EXPECT_EQ(split(read_file(outside / "pids"), ' ').size(), 2);

  const Json result = answer(search, 0);
  EXPECT_THAT(culprits_in(result), ElementsAre("leaky 1.8 -> 1.10"));
  EXPECT_EQ(result["trials_cached"], 3);
}

INSTANTIATE_TEST_SUITE_P(Signal, Interruption, testing::Values(SIGINT, SIGKILL));

}  // namespace
}  // namespace membisect
