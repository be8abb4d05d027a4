// Public regressions, each inside the project in tests/e2e/reduce/project.

#include "tests/e2e/reduce/reducing.hpp"

namespace membisect {
namespace {

template <typename Releases>
class Project : public Releases {
 protected:
  /// Reduces one of the project's programs, and runs the reproducer with each of two releases of `package`.
  std::string reduced(const std::string& script, const std::string& good_env, const std::string& bad_env,
                      const std::string& package, const std::string& good, const std::string& bad) {
    fs::copy(SOURCE_DIR "/tests/e2e/reduce/project", this->folder, fs::copy_options::recursive);
    std::string table = "heat,load,noise,speed,state\n";
    for (int row = 0; row < 2000; ++row)
      table += fmt::format("{},{},{},{},{}\n", row % 7, row % 11, row % 5, row % 3, row % 10);
    this->write("data/readings.csv", table);
    const Json result = this->answer(
        {"reduce", "--good", good_env, "--bad", bad_env, "--", "python", script, "--seed", "3"}, 0);
    EXPECT_GE(result["lines_before"], 300);
    EXPECT_LE(result["lines_after"], 25) << program_of(result);
    EXPECT_EQ(result["verified_good"], true);
    const auto has = [&](const std::string& version) {
      return fmt::format("version('{}').startswith('{}')", package, version);
    };
    EXPECT_EQ(exit_code_of_repro(result, this->outside, has(bad)), 1);
    EXPECT_EQ(exit_code_of_repro(result, this->outside, has(good)), 0);
    return program_of(result);
  }
};

using FullNumpyProject = Project<RealReleases>;
using FullTorchProject = Project<FullTorch>;

TEST_F(FullNumpyProject, PrioritySamplingComesDownToCumsum) {
  EXPECT_THAT(reduced("fit_linear.py", "numpy==2.2.6", "numpy==2.3.1", "numpy", "2.2.6", "2.3.1"),
              HasSubstr("cumsum("));
}

TEST_F(FullTorchProject, CheckpointedBlocksComeDownToTheFunction) {
  const std::string numpy = ",numpy==1.26.4";
  EXPECT_THAT(
      reduced("train_residual.py", torch("2.9.1") + numpy, torch("2.5.1") + numpy, "torch", "2.9.1", "2.5.1"),
      testing::AllOf(HasSubstr("checkpoint("), HasSubstr("save_for_backward(")));
}

TEST_F(FullTorchProject, PartialEpochsComeDownToThePreparedLoader) {
  const std::string base = torch("2.5.1") + ",accelerate==";
  EXPECT_THAT(reduced("train_continual.py", base + "1.4.0", base + "1.3.0", "accelerate", "1.4.0", "1.3.0"),
              testing::AllOf(HasSubstr(".prepare("), HasSubstr("free_memory()")));
}

TEST_F(FullTorchProject, TheCycleStaysWithNoGoodSide) {
  take_job("examples/cycled_loader.py");
  const Json result = answer({"reduce", "--bad", torch("2.5.1"), "--", "python", "job.py"}, 0);
  EXPECT_THAT(program_of(result), HasSubstr("itertools.cycle("));
  EXPECT_LE(result["lines_after"], 15);
  EXPECT_EQ(result["verified_good"], nullptr);
}

TEST_F(FullTorchProject, AHigherPeakKeepsItsAttention) {
  take_job("regressions/attention_dropout.py");
  const Json result =
      answer({"reduce", "--good", torch("2.4.1"), "--bad", torch("2.5.1"), "--", "python", "job.py"}, 0);
  EXPECT_THAT(program_of(result), HasSubstr("scaled_dot_product_attention("));
  EXPECT_LE(result["lines_after"], 10);
}

TEST_F(FullTorchProject, RanksThatAreNotNeededGo) {
  write("job.py", R"(import torch
import torch.distributed as dist
dist.init_process_group("gloo")
kept = []
for step in range(100):
    total = torch.ones(50_000)
    dist.all_reduce(total)
    kept.append(total)
)");
  const Json result = answer({"reduce", "--bad", torch("2.5.1"), "--", "torchrun", "--standalone",
                              "--nproc-per-node", "2", "job.py"},
                             0);
  EXPECT_EQ(result["launch"], Json({"python", "repro.py"}));
  EXPECT_THAT(program_of(result), Not(HasSubstr("dist")));
}

}  // namespace
}  // namespace membisect
