// What peaks and leaks are made of, with real torch.

#include "model/text.hpp"
#include "tests/support/examples.hpp"

namespace membisect {
namespace {

using testing::Contains;

class Causes : public Examples {
 protected:
  [[nodiscard]] std::string software() const override { return torch("2.5.1"); }

  void expect_roles_of_small_gpt(const Words& options, Bytes rounding) {
    take_job("examples/small_gpt.py");
    const Json result = run_job(0, options);
    const std::string log = read_file(result["log"].get<std::string>());
    for (const std::string role : {"parameter", "gradient", "optimizer"}) {
      const Bytes computed = std::stoll(log.substr(log.rfind(role + " ") + role.size()));
      EXPECT_GT(computed, 10 * mib);
      EXPECT_NEAR(result["peak_by_role"].value(role, 0.0), computed, rounding) << role;
    }
    EXPECT_EQ(result["peak_by_role"]["activation"], 0);
    EXPECT_THAT(result.value("peak_remedy", ""), HasSubstr("optimizer's state"));
    EXPECT_EQ(result["diagnostic_runs"], 1);
  }

  /// The first cause of the peak that `var.NEW=1` brings.
  [[nodiscard]] Json cause_of(const std::string& body, const std::string& name) const {
    write("job.py", "import os, torch\nnew = os.environ['NEW'] == '" + name + "'\n" + body);
    return answer({"--good", environment() + ",env.NEW=no", "--bad", environment() + ",env.NEW=" + name, "--",
                   "python", "job.py"},
                  0);
  }
};

TEST_F(Causes, ThePeakOfAnAdamWStepHasTheSizesOfItsParts) { expect_roles_of_small_gpt({}, 0); }

TEST_F(Causes, AWiderDtypeIsNamedWithItsOperatorAndCuredByATrial) {
  const Json result =
      cause_of(R"(layer = torch.nn.Linear(512, 512).to(torch.float64 if new else torch.float32)
for step in range(6):
    layer(torch.ones(4096, 512, dtype=layer.weight.dtype)).relu().sum().backward()
)",
               "dtype");
  ASSERT_EQ(result["outcome"], "found") << result.dump(1);
  ASSERT_EQ(result["cures"].size(), 1) << result.dump(1);
  const Json& causes = result["finding"]["causes"];
  Bytes listed = 0;
  for (const Json& cause : causes) {
    listed += cause["bytes"].get<Bytes>();
    EXPECT_EQ(cause["dtype"], "float64");
    EXPECT_EQ(cause["good_dtype"], "float32") << cause;
  }
  EXPECT_NEAR(listed, result["finding"]["bytes"].get<double>(), mib);
  EXPECT_EQ(causes[0]["shape"], Json({4096, 512}));
  EXPECT_EQ(result["finding"]["remedy"], nullptr);
  EXPECT_EQ(result["cures"][0]["change"], "env.NEW=no");
  EXPECT_EQ(result["cures"][0]["peak_bytes"], result["peaks"]["good"]["cpu.tensors"]);
}

TEST_F(Causes, KeptOutputsHaveTheirModuleAndLibraryLine) {
  write("job.py", R"(import torch
model, kept = torch.nn.Linear(64, 256), []
with torch.no_grad():
    for step in range(60):
        kept.append(model(torch.ones(128, 64)))
)");
  const Json finding = run_job(1)["findings"][0];
  const Json& cause = finding["causes"][0];
  EXPECT_EQ(cause["summary"], "60 of float32 [128, 256] from aten::addmm in Linear");
  EXPECT_EQ(cause["role"], "kept");
  EXPECT_EQ(cause["bytes"], finding["bytes"]);
  EXPECT_THAT(cause.value("library_site", ""), HasSubstr("torch/nn/modules/linear.py:"));
  EXPECT_THAT(cause.value("code", ""), HasSubstr("F.linear("));
}

class CausesOnGpu : public Causes {
 protected:
  [[nodiscard]] std::string software() const override { return "python=3.11,torch==2.5.1,gpu=4090"; }
};

// The allocator rounds a block up to 512 bytes, and leaves a rest of under 1 MiB with a large one.
TEST_F(CausesOnGpu, ThePeakOfAnAdamWStepHasTheSizesOfItsParts) {
  expect_roles_of_small_gpt({"--virtual"}, mib);
}

TEST_F(CausesOnGpu, ActivationsAreOneFindingWhoseRemedyWorks) {
  take_job("gpu/fit_batch.py");
  const Json findings = run_job(1, {"--virtual"}, {"python"}, {"32"})["findings"];
  ASSERT_EQ(findings.size(), 1) << findings;
  EXPECT_EQ(findings[0]["causes"][0]["role"], "activation");
  EXPECT_THAT(findings[0].value("remedy", ""), HasSubstr("torch.utils.checkpoint"));
  variables["CHECKPOINT"] = "1";
  EXPECT_EQ(run_job(0, {"--virtual", "--no-diagnose"}, {"python"}, {"32"})["verdict"], "flat");
}

TEST_F(CausesOnGpu, GraphPoolsAreNoFragmentation) {
  take_job("gpu/graph_per_size.py");
  const Json result = run_job(1, {"--virtual"});
  ASSERT_EQ(result["findings"].size(), 1) << result["findings"];
  const Json& finding = result["findings"][0];
  EXPECT_EQ(finding["kind"], "leak");
  EXPECT_EQ(finding["causes"][0]["role"], "graph-pool");
  EXPECT_THAT(finding.value("remedy", ""), HasSubstr("graph_pool_handle"));
  EXPECT_EQ(result["cures"], Json::array());
}

TEST_F(RealReleases, NumpysLeakHasItsNativeFunctionAndItsFirstCure) {
  take_job("regressions/priority_sampling.py");
  const Json result = bisect("numpy==2.2.6", "numpy==2.3.1");
  EXPECT_THAT(result["finding"]["causes"][0]["native_stack"].get<Words>(),
              Contains(testing::MatchesRegex("_multiarray_umath.*!PyArray_New.*")));
  EXPECT_EQ(result["culprits"][0]["first_cured"], "2.3.2");
  EXPECT_EQ(result["cures"][0]["change"], "numpy==2.3.2");
  EXPECT_EQ(result["cures"][0]["works"], true);
}

class FullCauses : public RealTorch {
 protected:
  [[nodiscard]] Json causes_between(const std::string& program, const std::string& good,
                                    const std::string& bad) {
    take_job("regressions/" + program);
    const std::string base = "gpu=a100,python=3.11,torch==2.8.0,";
    result = answer(
        {"--virtual", "--no-newest", "--good", base + good, "--bad", base + bad, "--", "python", "job.py"},
        0);
    Bytes listed = 0;
    for (const Json& cause : result["finding"]["causes"]) listed += cause["bytes"].get<Bytes>();
    EXPECT_GE(10 * listed, 9 * result["finding"]["bytes"].get<Bytes>());
    return result["finding"]["causes"];
  }

  Json result;
};

TEST_F(FullCauses, GenerateClonesAllLogits) {
  const Json cause = causes_between("prompt_logits.py", "transformers==4.44.2", "transformers==4.45.0")[0];
  EXPECT_EQ(cause["summary"], "one float32 [4, 900, 32000] from aten::clone, which the good side lacks");
  EXPECT_THAT(result.value("changed_code", ""),
              HasSubstr("+            next_token_logits = outputs.logits.clone()"));
}

TEST_F(FullCauses, AdaptersBecomeFloat32) {
  const Json cause = causes_between("bf16_adapters.py", "transformers==4.46.3,peft==0.11.1",
                                    "transformers==4.46.3,peft==0.12.0")[0];
  EXPECT_EQ(cause["dtype"], "float32");
  EXPECT_EQ(cause["good_dtype"], "bfloat16");
}

TEST_F(FullCauses, LlamaMakesAMask) {
  const Json cause = causes_between("unpadded_llama.py", "transformers==4.37.2", "transformers==4.38.0")[0];
  EXPECT_EQ(cause["shape"], Json({2, 1, 4096, 4096}));
  EXPECT_THAT(cause.value("code", ""), HasSubstr("causal_mask"));
}

TEST_F(FullCauses, TheCacheIsKeptUnderCheckpointing) {
  const Json cause = causes_between("cached_training.py", "transformers==4.35.2", "transformers==4.36.0")[0];
  EXPECT_THAT(cause.value("held_by", ""), HasSubstr("DynamicCache."));
}

}  // namespace
}  // namespace membisect
