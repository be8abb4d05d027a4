// Public regressions, with the releases that the user's index and conda channels serve.

#include "tests/support/real_releases.hpp"

#include <thread>

namespace membisect {
namespace {

TEST_F(RealReleases, NumpysLeakAndItsFix) {
  take_job("regressions/priority_sampling.py");
  const Json leak = bisect("numpy==2.2.6", "numpy==2.3.1");
  EXPECT_THAT(culprits_in(leak), ElementsAre("numpy 2.2.6 -> 2.3.0"));
  EXPECT_NEAR(leak["finding"]["bytes_per_step"].get<double>(), 160'048, 0.02 * 160'048);
  // Only the confirmations run again: one of the bad side, and up to six of the good one.
  EXPECT_THAT(bisect("numpy==2.2.6", "numpy==2.3.1")["trials"].get<int>(),
              testing::AllOf(testing::Ge(2), testing::Le(7)));
  EXPECT_THAT(culprits_in(bisect("numpy==2.3.2", "numpy==2.3.1")), ElementsAre("numpy 2.3.2 -> 2.3.1"));
}

using FullReleases = RealReleases;

TEST_F(FullReleases, PillowsLeakOfOneSmallObject) {
  take_job("regressions/rendered_text.py");
  variables["FONT"] = "/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf";
  variables["STEPS"] = "6000";
  const Json result =
      bisect("python=3.11,numpy==1.26.4,pillow==9.5.0", "python=3.11,numpy==1.26.4,pillow==10.0.1");
  EXPECT_THAT(culprits_in(result), ElementsAre("pillow 9.5.0 -> 10.0.0"));
  EXPECT_EQ(result["finding"]["held_by"], "native code");
  EXPECT_THAT(result["finding"]["causes"][0]["native_stack"].dump(), HasSubstr("_imagingft"));
}

constexpr const char* compiled_job = R"(import torch
def layers(x):
    for _ in range(3):
        x = x.sin()
    return x
compiled = torch.compile(layers, backend="eager", fullgraph=True)
kept = []
for step in range(100):
    kept.append(compiled(torch.ones(25_000)))
)";

TEST_F(RealTorch, TensorBytesAreExactAndCompiledLoopsStayOneGraph) {
  write("job.py", compiled_job);
  const Json finding = answer({"run", torch("2.5.1"), "--", "python", "job.py"}, 1)["findings"][0];
  EXPECT_EQ(finding["metric"], "cpu.tensors");
  EXPECT_EQ(finding["bytes_per_step"], 100'000);
  EXPECT_EQ(finding["step"], "job.py:8");
}

TEST_F(FullTorch, AccelerateLeaksARoundAndTheRestIsCleared) {
  take_job("regressions/partial_epochs.py");
  const Json result = bisect(torch("2.4.1") + ",accelerate==0.14.0,tqdm==4.66.1",
                             torch("2.5.1") + ",accelerate==1.3.0,tqdm==4.67.1");
  EXPECT_THAT(culprits_in(result), ElementsAre("accelerate 0.16.0 -> 0.17.0"));
  EXPECT_EQ(result["cleared"], Json({"torch", "tqdm"}));
  EXPECT_NEAR(result["finding"]["bytes_per_step"].get<double>(), 529'000, 10'000);
}

TEST_F(FullTorch, TwoCachesInstallOneCondaPackageAtOnce) {
  if (!find_tool("micromamba")) GTEST_SKIP() << "it needs micromamba";
  variables["CONDA_PKGS_DIRS"] = outside / "conda";
  const auto expect_run_with = [&](const char* cache) {
    Command run = command({"--state", outside / cache / "state", "run", torch("2.7.1"), "--", "python", "-c",
                           "for _ in range(50): import torch"});
    run.environment["MEMBISECT_CACHE"] = outside / cache;
    const Output output = run_captured(run);
    EXPECT_TRUE(output.status.succeeded()) << output.errors;
  };
  const std::jthread other(expect_run_with, "one");
  expect_run_with("another");
}

TEST_F(FullTorch, OlderCompilersTakeMarkedLoopsToo) {
  write("job.py", compiled_job);
  for (const char* version : {"2.1.0", "2.3.1", "2.4.1"}) {
    EXPECT_EQ(answer({"run", torch(version) + ",numpy==1.26.4", "--", "python", "job.py"},
                     1)["findings"][0]["bytes_per_step"],
              100'000)
        << version;
  }
}

TEST_F(FullTorch, CheckpointingLeaksFrom21) {
  take_job("regressions/checkpointed_blocks.py");
  EXPECT_THAT(culprits_in(bisect(torch("2.0.0"), torch("2.8.0"))),
              ElementsAre(testing::MatchesRegex("torch 2.0.[01] -> 2.1.0")));
}

TEST_F(FullTorch, AttentionPeaksHigherFrom25) {
  take_job("regressions/attention_dropout.py");
  const Json result = bisect(torch("2.3.1"), torch("2.7.1"));
  EXPECT_THAT(culprits_in(result), ElementsAre(testing::MatchesRegex("torch 2.4.1 -> 2.5.[01]")));
  EXPECT_EQ(result["finding"]["kind"], "peak");
}

TEST_F(FullTorch, SavingLeavesGarbageFrom25) {
  take_job("regressions/frequent_saves.py");
  const Json result = bisect(torch("2.4.1"), torch("2.7.1"));
  EXPECT_THAT(culprits_in(result), ElementsAre(testing::MatchesRegex("torch 2.4.1 -> 2.5.[01]")));
  EXPECT_EQ(result["finding"]["kind"], "garbage");
}

TEST_F(FullTorch, LlamasMaskPeaksHigherFrom438) {
  take_job("regressions/long_context.py");
  const std::string base = torch("2.1.2") + ",numpy==1.26.4,transformers==";
  EXPECT_THAT(culprits_in(bisect(base + "4.36.2", base + "4.38.2")),
              ElementsAre("transformers 4.37.2 -> 4.38.0"));
}

TEST_F(FullTorch, EvaluationLeavesWorkersBehindUntil455) {
  take_job("regressions/eval_workers.py");
  const std::string base = torch("2.5.1") + ",accelerate==1.7.0,transformers==";
  EXPECT_THAT(culprits_in(bisect(base + "4.55.4", base + "4.53.3")),
              ElementsAre("transformers 4.55.0 -> 4.54.1"));
}

TEST_F(FullTorch, HeavierImportsAreNoDifferenceAndKeptOutputsAreTheProgramsFault) {
  take_job("examples/healthy_training.py");
  EXPECT_EQ(bisect(torch("2.5.1"), torch("2.7.1"))["outcome"], "no-difference");
  take_job("examples/kept_outputs.py");
  EXPECT_EQ(bisect(torch("2.5.1"), torch("2.7.1"))["outcome"], "workload");
}

}  // namespace
}  // namespace membisect
