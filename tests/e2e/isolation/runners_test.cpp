// The same promises over ssh, on Slurm and in a container.

#include <fmt/format.h>

#include "model/text.hpp"
#include "tests/support/rig.hpp"

namespace membisect {
namespace {

class IsolatedOn : public Rig, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    for (const char* name : {"best.pt", "checkpoint-1/weights", "log.txt"}) write(out / name, "mine");
    variables["HF_HOME"] = outside / "hub files";
    const std::string& kind = GetParam();
    keys = kind == "Ssh" ? start_sshd() : kind == "Slurm" ? start_slurm() : start_podman();
  }

  void use_workload(const Words& command, const std::string& more = "") const {
    use_runner(fmt::format("{}[workload.job]\ncommand = {}\ndata = ['{}']\n{}", keys, Json(command).dump(),
                           (outside / "lab").string(), more));
  }

  const fs::path out = outside / "lab/team/project/run1";
  std::string keys;
};

TEST_P(IsolatedOn, WritesAreDiscardedUnlessTheyAreKept) {
  write("job.py", R"(import os, pathlib, shutil, sys
out = pathlib.Path(sys.argv[1])
assert (out / "best.pt").read_text() == "mine" and not (pathlib.Path.home() / "made-by-a-trial").exists()
for path in [out / "best.pt", pathlib.Path.home() / "made-by-a-trial", pathlib.Path("here"), out / "kept/file"]:
    path.parent.mkdir(exist_ok=True)
    open(path, "a").write("x")
    assert path.read_text().endswith("x")
shutil.rmtree(out / "checkpoint-1")
for step in range(20):
    pass
)");
  use_workload({"python", "job.py", out}, fmt::format("keep_writes = ['{}/kept']\n", out.string()));
  for (int trial = 0; trial < 2; ++trial) EXPECT_EQ(answer({"run", "calm==1.0"}, 0)["verdict"], "flat");
  EXPECT_EQ(read_file_if_exists(out / "best.pt"), "mine");
  EXPECT_EQ(read_file_if_exists(out / "checkpoint-1/weights"), "mine");
  EXPECT_EQ(read_file_if_exists(out / "kept/file"), "xx");
  EXPECT_FALSE(fs::exists(folder / "here"));
}

TEST_P(IsolatedOn, AFileThatWasReadThereIsCheckedThere) {
  write("job.py", R"(import os, sys
long, kept = open(sys.argv[1]).read() == "long", []
for step in range(200):
    if long and os.environ["MODE"] == "new":
        kept.append(bytearray(100_000))
)");
  use_workload({"python", "job.py", out / "log.txt"});
  const auto search = [&] {
    return answer({"--good", "calm==1.0,env.MODE=old", "--bad", "calm==1.0,env.MODE=new", "--no-diagnose"},
                  0);
  };
  EXPECT_EQ(search()["outcome"], "no-difference");
  EXPECT_EQ(search()["trials"], 0);
  write(out / "log.txt", "long");
  EXPECT_THAT(culprits_in(search()), ElementsAre("env.MODE old -> new"));
}

TEST_P(IsolatedOn, AModelIsFetchedOnce) {
  write("job.py", R"(import os, pathlib
blob = pathlib.Path(os.environ.get("HF_HOME", pathlib.Path.home() / ".cache/huggingface"), "hub/models--a--b/blobs/1")
if not blob.exists():
    print("fetching")
    blob.parent.mkdir(parents=True)
    blob.write_text("weights")
for step in range(20):
    pass
)");
  use_workload({"python", "job.py"}, "network = true\n");
  const std::string environment =
      GetParam() == "Ssh" ? "calm==1.0,env.HF_HOME=" + variables["HF_HOME"] : "calm==1.0";
  for (const char* expected : {"fetching\n", ""})
    EXPECT_EQ(read_file_if_exists(folder / answer({"run", environment}, 0)["log"].get<std::string>()),
              expected);
  EXPECT_EQ(read_file_if_exists(outside / "hub files/hub/models--a--b/blobs/1"), "weights");
}

INSTANTIATE_TEST_SUITE_P(Runner, IsolatedOn, testing::Values("Ssh", "Slurm", "Podman"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace membisect
