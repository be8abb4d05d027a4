#include "tests/e2e/snapshot/public_files.hpp"
#include "tests/support/real_releases.hpp"

namespace membisect {
namespace {

class FullSnapshotReplay : public RealTorch {
 protected:
  /// A short history gives no verdict, but it does give peaks.
  [[nodiscard]] Json replayed(const fs::path& file, const std::string& items = "gpu=a100") const {
    const Output output =
        membisect({"run", software + items, "--virtual", "--no-diagnose", "--json", "--workload", file});
    EXPECT_THAT(output.out, HasSubstr("peaks")) << output.errors;
    return Json::parse(output.out);
  }

  /// Runs it on a virtual GPU, where it may write into the working folder.
  void take_snapshots(const std::string& program, const std::string& items = "gpu=a100") const {
    write("job.py",
          "import random, torch\nfrom torch.cuda.memory import _dump_snapshot, _record_memory_history\n"
          "def empty(size, device='cuda'): return torch.empty(size, dtype=torch.uint8, device=device)\n" +
              program);
    const Output output = membisect(
        {"run", software + items, "--virtual", "--no-diagnose", "--in-place", "--", "python", "job.py"});
    ASSERT_TRUE(fs::exists(folder / "job.pickle")) << output.out << output.errors;
  }

  [[nodiscard]] Json inspection() const {
    return Json::parse(membisect({"inspect", "job.pickle", "--json"}).out);
  }

  const std::string software = "python=3.11,torch==2.5.1,";
};

TEST_F(FullSnapshotReplay, PublicSnapshotsReachTheRealGpusPeakReserved) {
  const fs::path files = public_files("snapshots");
  if (!fs::exists(files)) GTEST_SKIP() << without_public_files;
  const Json all = Json::parse(read_file(files / "expected.json"));
  ASSERT_FALSE(all.empty());
  for (const auto& [name, expected] : all.items()) {
    const Json& peak = expected["devices"][0]["peak_reserved_bytes"];
    EXPECT_EQ(replayed(files / name)["peaks"]["cuda.reserved"],
              peak.is_null() ? expected["final_reserved_bytes"] : peak)
        << name;
  }
}

TEST_F(FullSnapshotReplay, APartialHistoryWithStreamsAndEmptiedCachesReachesItsPeak) {
  take_snapshots(R"(_record_memory_history(stacks="python", max_entries=2500)
random.seed(1)
streams = [torch.cuda.default_stream(), torch.cuda.Stream()]
live = []
for step in range(2000):
    torch.cuda.set_stream(random.choice(streams))
    live.append(empty(int(2 ** random.uniform(8, 24 + step / 500))))
    while len(live) > random.randint(30, 150):
        live.pop(random.randrange(len(live)))
    if step % 300 == 0:
        torch.cuda.empty_cache()
_dump_snapshot("job.pickle")
open("peak", "w").write(str(torch.cuda.max_memory_reserved()))
)");
  const Json peak = Json::parse(read_file(folder / "peak"));
  EXPECT_EQ(inspection()["complete_history"], false);
  EXPECT_EQ(inspection()["devices"][0]["peak_reserved_bytes"], peak);
  EXPECT_EQ(replayed("job.pickle")["peaks"]["cuda.reserved"], peak);
}

TEST_F(FullSnapshotReplay, TellsWhichSettingOrGpuWouldHaveFitted) {
  take_snapshots(R"(_record_memory_history(stacks="python")
kept = [empty(1 << 30) for _ in range(14)]
kept.clear()
kept = [empty(600 << 20) for _ in range(14)]
try:
    empty(3 << 30)
except torch.cuda.OutOfMemoryError as error:
    open("log", "w").write(str(error))
    _dump_snapshot("job.pickle")
)",
                 "gpu=t4");
  EXPECT_EQ(inspection()["ooms"][0]["cause"], "fragmentation");
  EXPECT_EQ(answer({"inspect", "log"}, 1)["ooms"][0]["cause"], "fragmentation");
  EXPECT_EQ(replayed("job.pickle", "gpu=t4")["verdict"], "oom");
  EXPECT_EQ(replayed("job.pickle", "gpu=a100")["peaks"]["cuda.reserved"], 17 * gib);
  const Json cured = replayed("job.pickle", "gpu=t4,allocator=expandable_segments:True");
  EXPECT_EQ(cured["observed"]["ended_by"], "exit");
  EXPECT_LT(cured["peaks"]["cuda.reserved"], 14 * gib + 20 * mib);
}

TEST_F(FullSnapshotReplay, ALeakOfRealTrainingShowsInTheSnapshotAndInItsReplay) {
  take_snapshots(R"(model = torch.nn.Sequential(*[torch.nn.Linear(1024, 1024) for _ in range(8)]).cuda()
optimizer = torch.optim.AdamW(model.parameters())
_record_memory_history(stacks="python", max_entries=6000)
kept = []
for step in range(40):
    output = model(torch.empty(1024, 1024, device="cuda"))
    output.sum().backward()
    kept.append(output.detach().clone())
    optimizer.step()
    optimizer.zero_grad()
_dump_snapshot("job.pickle")
)");
  const Json finding = inspection()["findings"][0];
  EXPECT_EQ(finding["bytes_per_step"], 4 * mib);
  EXPECT_THAT(finding["site"], testing::EndsWith("job.py:11"));
  EXPECT_EQ(replayed("job.pickle")["findings"][0]["bytes_per_step"], 4 * mib);
}

}  // namespace
}  // namespace membisect
