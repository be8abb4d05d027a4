// Recordings of real programs, replayed by real releases of torch.

#include "tests/support/real_releases.hpp"
#include "tests/support/rig.hpp"

namespace membisect {
namespace {

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class Replay : public RealTorch {
 protected:
  Replay() {
    for (const char* program : {"training.py", "habits.py"})
      write(program, read_file(fs::path(SOURCE_DIR "/tests/e2e/recording") / program));
  }

  [[nodiscard]] Json in_environment(Words arguments, const Words& rest, int exit_code) const {
    arguments.insert(arguments.begin() + 1, environment);
    if (environment.find("gpu=") != std::string::npos) arguments.emplace_back("--virtual");
    arguments.insert(arguments.end(), rest.begin(), rest.end());
    return answer(arguments, exit_code);
  }

  [[nodiscard]] Json record(const Words& program, int exit_code = 0) const {
    return in_environment({"record", "-o", "job.rec"}, Words{"--"} + program, exit_code);
  }

  [[nodiscard]] Json replay(int exit_code, const Words& options = {}) const {
    return in_environment({"run", "--workload", "job.rec"}, options, exit_code);
  }

  static void expect_match(const Json& recorded) {
    EXPECT_EQ(recorded["replay"]["matches"], true) << recorded.dump(1);
  }

  /// Also against a run without the recorder.
  void expect_faithful(const Words& program, const std::string& metric) const {
    const Json recorded = record(program);
    expect_match(recorded);
    const double peak = in_environment({"run", "--no-diagnose"}, Words{"--"} + program, 0)["peaks"][metric];
    const Json& compared = recorded["replay"]["metrics"][0];
    EXPECT_EQ(compared["metric"], metric);
    EXPECT_NEAR(compared["peak"]["replay"].get<double>(), peak, 0.02 * peak) << program.back();
  }

  void expect_faithful_training(const std::string& device, const std::string& metric) {
    expect_faithful({"python", "training.py", "mlp", device}, metric);
    expect_faithful({"python", "training.py", "convnet", device}, metric);
    const std::string one_gpu = environment;
    environment += device == "cuda" ? ",gpus=2" : "";
    expect_faithful({"torchrun", "--standalone", "--nproc-per-node", "2", "training.py", "ddp", device},
                    metric);
    environment = one_gpu + ",transformers==4.55.0";
    expect_faithful({"python", "training.py", "bert", device}, metric);
  }

  std::string environment = torch("2.5.1");
};

class FullReplay : public Replay {
  [[nodiscard]] std::uintmax_t gibibytes_needed() const override { return 25; }
};

TEST_F(Replay, HoldsWhatTheProgramHeldAndGoesOnLeakingWithoutItsSource) {
  const Json recorded =
      record({"python", "habits.py", "indices", "penalty", "inference", "ring", "function", "extension"});
  expect_match(recorded);
  EXPECT_EQ(recorded["gaps"][0]["what"], "the autograd function Square");
  EXPECT_EQ(recorded["gaps"][1]["what"], "the extension operator habits::twice");

  const Json crashed = record({"python", "habits.py", "crash"});
  expect_match(crashed);
  EXPECT_EQ(crashed["steps"], 8);
  EXPECT_EQ(crashed["ended_by"], "crash");
  fs::remove(folder / "habits.py");
  const Json result = replay(1, {"--steps", "100"});
  EXPECT_EQ(result["observed"]["steps"], 100);
  EXPECT_EQ(result["findings"][0]["bytes_per_step"], 256 * 128 * 4);
}

TEST_F(Replay, BadFilesAndDestinationsAreRefusedBeforeAnythingRuns) {
  const auto complaint = [&](const Words& arguments) {
    const Output output = membisect(arguments);
    EXPECT_EQ(output.status.code, 2);
    return output.errors;
  };
  EXPECT_THAT(complaint({"record", "current", "-o", "habits.py", "--", "python", "habits.py"}),
              HasSubstr("is not replaced"));
  EXPECT_THAT(complaint({"run", "current", "--workload", "habits.py"}), HasSubstr("neither a recording nor"));
  write("job.rec", "membisect-recording 9\n");
  EXPECT_THAT(complaint({"run", "current", "--workload", "job.rec"}), HasSubstr("upgrade membisect"));
}

TEST_F(FullReplay, TrainingOnTheCpu) { expect_faithful_training("cpu", "cpu.tensors"); }

TEST_F(FullReplay, TrainingOnAVirtualGpu) {
  environment = "python=3.11,torch==2.5.1,gpu=a100";
  expect_faithful_training("cuda", "cuda.allocated");
}

TEST_F(FullReplay, EachWayOfKeepingTensorsHasTheSameSlope) {
  const Words program{"python", "habits.py", "outputs", "graphs", "data", "arrays"};
  const double slope = in_environment({"run"}, Words{"--"} + program, 1)["findings"][0]["bytes_per_step"];
  expect_match(record(program));
  EXPECT_NEAR(replay(1)["findings"][0]["bytes_per_step"].get<double>(), slope, 0.02 * slope);
}

TEST_F(FullReplay, TheAttentionRegressionIsBisectedWithoutTheScript) {
  take_job("regressions/attention_dropout.py");
  environment = torch("2.4.1");
  expect_match(record({"python", "job.py"}));
  fs::remove(folder / "job.py");
  const Json result =
      answer({"--good", environment, "--bad", torch("2.5.1"), "--workload", "job.rec", "--no-reduce"}, 0);
  EXPECT_THAT(culprits_in(result), ElementsAre(testing::StartsWith("torch 2.4.1 -> 2.5.")));
}

TEST_F(FullReplay, AWholeTransformerReducesToItsAttentionInPythonAndInCpp) {
  write("job.py", read_file(SOURCE_DIR "/tests/e2e/recording/transformer.py"));
  environment = torch("2.4.1");
  expect_match(record({"python", "job.py"}));
  const Json result =
      answer({"reduce", "--good", environment, "--bad", torch("2.5.1"), "--workload", "job.rec"}, 0);
  EXPECT_EQ(result["verified_bad"], true);
  EXPECT_EQ(result["verified_good"], true);
  const fs::path bundle = result["bundle"].get<std::string>();
  const std::string script = read_file(bundle / "repro.py");
  EXPECT_THAT(script, HasSubstr("aten.scaled_dot_product_attention("));
  int operators = 0;
  for (std::size_t at = 0; (at = script.find("torch.ops.aten.", at + 1)) != std::string::npos;) ++operators;
  EXPECT_LE(operators, 5);

  write("build.py", R"(import subprocess, sys
subprocess.run(["cmake", "-S", sys.argv[1], "-B", "build", "-DPython_EXECUTABLE=" + sys.executable], check=True)
subprocess.run(["cmake", "--build", "build"], check=True)
print("exits with", subprocess.run("build/repro").returncode)
)");
  for (const auto& [version, code] : {std::pair("2.4.1", "0"), std::pair("2.5.1", "1")}) {
    const Output built =
        membisect({"run", torch(version), "--json", "--no-diagnose", "--", "python", "build.py", bundle});
    EXPECT_THAT(read_file(Json::parse(built.out)["log"].get<std::string>()),
                HasSubstr(std::string("exits with ") + code));
  }
}

TEST_F(FullReplay, AnotherGpuChoosesItsOwnKernels) {
  take_job("gpu/bf16_encoder.py");
  environment = "python=3.11,torch==2.5.1,gpu=a100";
  expect_match(record({"python", "job.py"}));
  const double recorded = replay(0)["peaks"]["cuda.allocated"];
  environment = "python=3.11,torch==2.5.1,gpu=t4";
  const double replayed = replay(0)["peaks"]["cuda.allocated"];
  EXPECT_GT(replayed, 2 * recorded);
  const double direct = in_environment({"run"}, {"--", "python", "job.py"}, 0)["peaks"]["cuda.allocated"];
  EXPECT_NEAR(replayed, direct, 0.02 * direct);
}

TEST_F(FullReplay, AnOperatorThatAReleaseLacksBreaksTheTrialByName) {
  write("job.py", "import torch\nfor step in range(8):\n    torch.rms_norm(torch.ones(4), [4])\n");
  expect_match(record({"python", "job.py"}));
  environment = torch("2.1.0");
  const Json result = replay(125);
  EXPECT_EQ(result["verdict"], "broken");
  EXPECT_THAT(result["reason"].get<std::string>(), HasSubstr("lacks the operator aten::rms_norm"));
}

using FullRemoteReplay = Rig;

TEST_F(FullRemoteReplay, AnotherHostRecordsAndReplays) {
  use_real_index();
  use_runner(start_sshd());
  write("job.py", read_file(SOURCE_DIR "/tests/e2e/recording/training.py"));
  const Json recorded =
      answer({"record", "torch==2.5.1", "-o", "job.rec", "--", "python", "job.py", "mlp"}, 0);
  EXPECT_EQ(recorded["replay"]["matches"], true);
  EXPECT_EQ(answer({"run", "torch==2.5.1", "--workload", "job.rec"}, 0)["runner"]["name"], "there");
}

}  // namespace
}  // namespace membisect
