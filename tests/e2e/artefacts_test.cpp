// What a job saves while it is measured holds nothing of membisect's.

#include "tests/support/real_releases.hpp"

namespace membisect {
namespace {

class Artefacts : public RealReleases {
 protected:
  void take(const char* program) {
    write("job.py", read_file(fs::path(SOURCE_DIR "/tests/e2e/programs") / program));
  }

  void expect_clean(const fs::path& saved) const {
    ASSERT_FALSE(fs::is_empty(folder / saved));
    for (const auto& entry : fs::directory_iterator(folder / saved))
      EXPECT_THAT(read_file(entry.path()), Not(HasSubstr("_membisect"))) << entry.path();
  }

  [[nodiscard]] Output bare(const Words& arguments) const {
    const Json entries = answer({"env", "list"}, 0)["entries"];
    const auto venv =
        std::ranges::find_if(entries, [](const Json& entry) { return entry["kind"] == "venv"; });
    Words words{(*venv)["path"].get<std::string>() + "/bin/python"};
    words.insert(words.end(), arguments.begin(), arguments.end());
    return run_captured({words, variables, folder});
  }
};

class PicklesOn : public Artefacts, public testing::WithParamInterface<const char*> {};

TEST_P(PicklesOn, LoadAndRunInAPlainPython) {
  if (std::string_view(GetParam()).starts_with("python=") && !find_tool("micromamba"))
    GTEST_SKIP() << "other Pythons come from micromamba";
  take("saving.py");
  const std::string env = std::string(GetParam()) + ",dill==0.4.0,joblib==1.4.2";
  EXPECT_EQ(answer({"run", env, "--in-place", "--", "python", "job.py", "save", "real"}, 0)["verdict"],
            "flat");
  expect_clean("real");
  const Output loaded = bare({"job.py", "load", "real"});
  EXPECT_EQ(loaded.out, "19 {10}\n") << loaded.errors;
  ASSERT_TRUE(bare({"job.py", "save", "bare"}).status.succeeded());
  for (const char* file : {"names", "wrapped", "copyreg"})
    EXPECT_EQ(read_file_if_exists(folder / "real" / file), read_file_if_exists(folder / "bare" / file))
        << file;
}

INSTANTIATE_TEST_SUITE_P(Pythons, PicklesOn,
                         testing::Values("cloudpickle==3.1.1", "python=3.8,cloudpickle==2.0.0",
                                         "python=3.13,cloudpickle==3.1.1"));

TEST_F(Artefacts, ACopyOfCloudpickleInTheProjectIsHandledToo) {
  write("job.py", R"(import cloudpickle, shutil
shutil.copytree(cloudpickle.__path__[0], "copied")
import copied, os
def count():
    for _ in range(100):
        pass
count()
os.mkdir("saved")
open("saved/count", "wb").write(copied.dumps(count))
)");
  EXPECT_EQ(answer({"run", "cloudpickle==3.1.1", "--in-place", "--", "python", "job.py"}, 0)["verdict"],
            "flat");
  expect_clean("saved");
}

TEST_F(Artefacts, LoopsSentToTheJobsOwnWorkersAreCounted) {
  take("sending.py");
  for (const char* library : {"cloudpickle", "dill"}) {
    for (const char* start : {"fork", "spawn"}) {
      const Json result = answer({"run", "cloudpickle==3.1.1,dill==0.4.0", "--no-diagnose", "--", "python",
                                  "job.py", library, start},
                                 1);
      EXPECT_EQ(result["findings"][0]["step"], "job.py:16") << library << " " << start;
    }
  }
}

TEST_F(Artefacts, NumbasCacheServesABareRun) {
  write("job.py", R"(import numba
@numba.njit(cache=True)
def total(count):
    result = 0
    for number in range(count):
        result += number
    return result
total(5)
for _ in range(100):
    total(5)
print(sum(total.stats.cache_hits.values()))
)");
  EXPECT_EQ(answer({"run", "numba==0.61.2", "--in-place", "--", "python", "job.py"}, 0)["verdict"], "flat");
  expect_clean("__pycache__");
  EXPECT_EQ(bare({"job.py"}).out, "1\n");
}

TEST_F(Artefacts, ALoopStillRunsWhilePythonShutsDown) {
  write("job.py", R"(import os
class Rows:
    def __del__(self, write=os.write, file=os.open("rows", os.O_WRONLY | os.O_CREAT)):
        for row in (b"a", b"b"):
            write(file, row)
rows = Rows()
for _ in range(100):
    pass
)");
  EXPECT_EQ(answer({"run", "current", "--in-place", "--", "python", "job.py"}, 0)["verdict"], "flat");
  EXPECT_EQ(read_file_if_exists(folder / "rows"), "ab");
}

TEST_F(Artefacts, GuessesOfTheVirtualGpuAreSavedAsPlainFloats) {
  write("job.py", R"(import os, pickle, torch
loss = torch.randn(4096, 4096, device="cuda").sum().item()
os.mkdir("saved")
torch.save({"loss": loss, "history": [(1, loss)]}, "saved/checkpoint")
assert type(torch.load("saved/checkpoint", weights_only=True)["history"][0][1]) is float
open("saved/parts", "wb").write(pickle.dumps([loss, type(loss), torch.Tensor.item]))
for _ in range(100):
    pass
)");
  const Output output = membisect(
      {"run", "python=3.11,torch==2.5.1,gpu=a100", "--virtual", "--in-place", "--", "python", "job.py"});
  ASSERT_TRUE(fs::exists(folder / "saved/parts")) << output.out << output.errors;
  expect_clean("saved");
}

}  // namespace
}  // namespace membisect
