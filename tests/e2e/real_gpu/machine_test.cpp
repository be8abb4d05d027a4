// Finding real GPUs, and giving them to trials.

#include <fmt/format.h>

#include "harness/util/installation.hpp"
#include "tests/e2e/real_gpu/on_test_driver.hpp"

namespace membisect {
namespace {

using RealGpus = OnTestDriver;

TEST_F(RealGpus, AreFoundOverSshThoughOnlyTheLibraryPathHasTheDriver) {
  install({.nvml_milliseconds = 1});
  const std::string libraries = variables.extract("LD_LIBRARY_PATH").mapped();
  use_runner(start_sshd() + fmt::format("setup = 'export LD_LIBRARY_PATH={}'\n", libraries));
  const Json result = run_in("ongpu==1.3,gpu=a100", 1);
  expect_the_leak(result);
  EXPECT_EQ(result["runner"]["name"], "there");
}

TEST_F(RealGpus, AreFoundOnSlurmsNodes) {
  install({.nvml_milliseconds = 1});
  use_runner(start_slurm());
  const Json result = run_in("ongpu==1.3,gpu=a100", 1);
  expect_the_leak(result);
  EXPECT_EQ(result["environment"]["driver"], "570.86.10");
}

TEST_F(RealGpus, ATrialGetsTheEmptiestByItsNumber) {
  plan.count = 2;
  install({.nvml_milliseconds = 1, .neighbour_bytes = 20 * gib});
  write("job.py",
        "import os\nassert int(os.environ['CUDA_VISIBLE_DEVICES']) == 1\n" + read_file(folder / "job.py"));
  EXPECT_EQ(run_in("ongpu==1.0,gpu=a100", 0)["devices"][0]["peak_other_processes"], 0);
  write("job.py",
        "import os, ongpu\nassert 'CUDA_VISIBLE_DEVICES' not in os.environ\nfor _ in range(9): pass\n");
  EXPECT_EQ(run_in("ongpu==1.0,gpu=a100,gpus=2", 0)["verdict"], "flat");
}

TEST_F(RealGpus, AreNumberedAsCudaNumbersThem) {
  plan.count = 2;
  install({.nvml_milliseconds = 1, .has_display_gpu = true});
  const auto gpu_used = [&](const char* environment) {
    return run_in(environment, 0)["devices"][0].value("name", "");
  };
  EXPECT_THAT(gpu_used("ongpu==1.0,gpus=1"), HasSubstr("A100"));
  EXPECT_THAT(gpu_used("ongpu==1.0,gpu=t400"), HasSubstr("T400"));
  variables["CUDA_VISIBLE_DEVICES"] = "0";
  EXPECT_THAT(gpu_used("ongpu==1.0,gpu=a100"), HasSubstr("A100"));
  EXPECT_THAT(membisect({"run", "ongpu==1.0,gpu=t400", "--real", "--", "python", "job.py"}).errors,
              HasSubstr("has no t400 (only a100"));
}

TEST_F(RealGpus, MigIsRefusedInPlainWords) {
  install({.nvml_milliseconds = 1, .has_mig = true});
  variables["CUDA_VISIBLE_DEVICES"] = "MIG-1b2c3d4e-0000-5000-8000-000000000000";
  const Output output = membisect({"run", "ongpu==1.0,gpu=a100", "--real", "--", "python", "job.py"});
  EXPECT_EQ(output.status.code, 2);
  EXPECT_THAT(output.errors, HasSubstr("is split into MIG instances"));
}

TEST_F(RealGpus, NoStoredTrialOutlivesTheDriverThoughNoEnvironmentNamesIt) {
  write("job.py", R"(import ctypes, ongpu
version = ctypes.c_int()
ongpu.cuda.cudaDriverGetVersion(ctypes.byref(version))
for _ in range(24):
    if version.value >= 13000:
        ongpu.take(4)
)");
  install({.nvml_milliseconds = 1});
  EXPECT_EQ(bisect("ongpu==1.0", "ongpu==1.1")["outcome"], "no-difference");
  EXPECT_EQ(bisect("ongpu==1.0", "ongpu==1.1")["trials"], 0);
  // Only the kernel's side changes, which no trial reads as a file.
  const fs::path installed = std::exchange(plan.scratch, outside / "newer");
  plan.driver = "580.65.06";
  std::ignore = install_test_driver(plan, {});
  fs::copy_file(plan.scratch / "state", installed / "state", fs::copy_options::overwrite_existing);
  const Json result = bisect("ongpu==1.0", "ongpu==1.1");
  EXPECT_EQ(result["outcome"], "workload");
  EXPECT_EQ(result["trials_cached"], 0);
}

TEST_F(RealGpus, WheelsThatAnOlderTorchLeftBehindAreNotTheEnvironments) {
  plan.cuda = "13.0";
  plan.driver = "580.65.06";
  install({.nvml_milliseconds = 1});
  do_run({TEST_PYTHON, "-m", "venv", "--without-pip", outside / "venv"});
  const fs::path packages = fs::directory_iterator(outside / "venv/lib")->path() / "site-packages";
  const auto add = [&](const char* name, const char* version, const char* more = "") {
    const fs::path metadata = packages / fmt::format("{}-{}.dist-info", name, version);
    write(metadata / "METADATA", fmt::format("Name: {}\nVersion: {}\n{}", name, version, more));
    write(metadata / "RECORD", "");
  };
  add("torch", "2.11.0", "Requires-Dist: nvidia-cudnn-cu13==9.19.0.56; platform_system == \"Linux\"\n");
  add("nvidia_cudnn_cu13", "9.19.0.56");
  add("nvidia_cudnn_cu12", "9.10.2.21");
  add("nvidia_cuda_runtime", "13.0.96");
  add("nvidia_cuda_runtime_cu12", "12.8.90");
  write("job.py", "import ctypes\nctypes.CDLL('libcudart.so.13').cudaFree(None)\nfor _ in range(9): pass\n");
  const Json result = run_in((outside / "venv").string() + ",gpu=a100", 0);
  EXPECT_EQ(result["environment"]["cuda"], "13.0");
  EXPECT_EQ(result["environment"]["cudnn"], "9.19.0.56");
}

TEST_F(RealGpus, AnImageRunsThoughItsEngineCannotPassThemOn) {
  install({.nvml_milliseconds = 1});
  use_runner(start_podman());
  write_job("calm");
  const Output output = membisect({"run", "calm==1.0", "--", "python", "job.py"});
  EXPECT_EQ(output.status.code, 0) << output.errors;
  EXPECT_THAT(output.errors, HasSubstr("does not start with this machine's GPUs"));
}

using FullRealGpus = OnTestDriver;

TEST_F(FullRealGpus, CudaCompatIsAFactorAndItsDriverIsTheOneLoaded) {
  if (!find_tool("micromamba")) GTEST_SKIP() << "cuda-compat comes by micromamba";
  install({.nvml_milliseconds = 1});
  use_real_index();
  write("job.py", R"(import ctypes
version, kept = ctypes.c_int(), []
ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
for _ in range(100):
    if version.value >= 13000:
        kept.append(bytearray(500_000))
)");
  const Json result = bisect_on_gpu("python=3.11,cuda-compat==12.9.1", "python=3.11,cuda-compat==13.2.0");
  ASSERT_THAT(culprits_in(result), Not(IsEmpty())) << reason_of(result);
  EXPECT_THAT(culprits_in(result)[0], testing::StartsWith("cuda-compat"));
}

TEST_F(RealGpus, TheReducerKeepsALeakOnTheGpu) {
  install({.nvml_milliseconds = 1});
  write("job.py",
        "import json\nsettings = json.dumps({})\n" + read_file(folder / "job.py") + "print(settings)\n");
  const Json result =
      answer({"reduce", "--good", "ongpu==1.1", "--bad", "ongpu==1.2", "--", "python", "job.py"}, 0);
  EXPECT_EQ(result["verified_bad"], true) << result["reproducer"];
  EXPECT_EQ(result["verified_good"], true);
  EXPECT_THAT(result["reproducer"].value("source", ""), Not(HasSubstr("settings")));
}

TEST_F(RealGpus, TheMatrixMeasuresOnThem) {
  install({.nvml_milliseconds = 1});
  write("membisect.toml", R"([workload.job]
command = ["python", "job.py"]
[env.leaking]
gpu = "a100"
pip = { ongpu = "1.3" }
[matrix]
workloads = ["job"]
envs = ["leaking"]
)");
  const Json cell = Json::parse(membisect({"matrix", "--real", "--json"}).out)["cells"][0];
  EXPECT_EQ(cell["verdict"], "grows") << cell;
  EXPECT_THAT(cell.dump(), HasSubstr("cuda.external"));
}

}  // namespace
}  // namespace membisect
