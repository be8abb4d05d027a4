// The example programs and those that fool a simple judge, with real torch.

#include "tests/support/examples.hpp"

namespace membisect {
namespace {

using testing::StartsWith;

class Verdicts : public Examples {
  [[nodiscard]] std::string software() const override { return torch("2.7.1"); }
};

class FullVerdicts : public Verdicts {};

TEST_F(FullVerdicts, TheMainRankKeepsAModelEachEpoch) {
  take_job("examples/main_rank_checkpoints.py");
  const Json findings = run_job(1, {}, torchrun)["findings"];
  EXPECT_EQ(gist_of(findings[0]), gist("leak", "accelerator.prepare_model", "list 'accelerator._models'"));
  EXPECT_EQ(findings[0]["step"], line_with("for epoch"));
  for (const Json& finding : findings) EXPECT_EQ(finding["rank"], 0) << finding;
  expect_twin_is_flat({}, torchrun);
}

TEST_F(FullVerdicts, AccelerateLaunchStartsRanksToo) {
  take_job("examples/main_rank_checkpoints.py");
  const Json finding =
      run_job(1, {}, {"accelerate", "launch", "--multi_gpu", "--num_processes", "2"})["findings"][0];
  EXPECT_EQ(finding["rank"], 0);
  EXPECT_EQ(finding["site"], line_with("accelerator.prepare_model"));
}

TEST_F(FullVerdicts, OneRankMeetsTheLongestBucket) {
  take_job("examples/length_buckets.py");
  const Json result = run_job(1, {"--memory-limit", "1.25G"}, torchrun);
  EXPECT_EQ(result["verdict"], "oom");
  EXPECT_THAT(gist_of(result["findings"][0]), StartsWith(gist("peak", "weights = ", "")));
  EXPECT_EQ(result["findings"][0]["rank"], 1);
  EXPECT_EQ(result["findings"][0]["onset"], 150);
  expect_twin_is_flat({"--memory-limit", "1.25G"}, torchrun);
}

TEST_F(Verdicts, ACycleKeepsItsBatches) {
  take_job("examples/cycled_loader.py");
  EXPECT_EQ(gist_of(run_job(1)["findings"][0]), gist("leak", "batch[key] = ", "itertools.cycle 'batches'"));
  expect_twin_is_flat();
}

TEST_F(FullVerdicts, SummedLossesRunOutFromFourOn) {
  take_job("examples/summed_losses.py");
  const Json result = run_job(1, {"--memory-limit", "1.1G"});
  EXPECT_EQ(result["verdict"], "oom");
  EXPECT_EQ(gist_of(result["findings"][0]),
            gist("accumulation", "loss = model(", "autograd graph of Tensor 'total'"));
  expect_twin_is_flat({"--memory-limit", "1.1G"});
  const Json found =
      answer({"--good", environment() + ",var.batch=2", "--bad", environment() + ",var.batch=5",
              "--memory-limit", "1.1G", "--", "python", "job.py", "--batch", "{batch}"},
             0);
  // The first batch that runs out. Each pass keeps 208 MiB.
  EXPECT_THAT(culprits_in(found), ElementsAre("var.batch 3 -> 4"));
  EXPECT_EQ(found["finding"]["kind"], "peak");
  EXPECT_EQ(found["finding"]["site"], line_with("loss = model("));
}

TEST_F(FullVerdicts, TheTrainerGathersHiddenStates) {
  take_job("examples/returned_hidden_states.py");
  EXPECT_EQ(gist_of(run_job(0)["findings"][0]),
            gist("accumulation", "outputs = model(", "tuple 'all_preds.tensors[1]' in evaluation_loop()"));
  expect_twin_is_flat();
}

TEST_F(Verdicts, ASumOfLossesKeepsTheirGraphsInTheHeap) {
  write("job.py", R"(import torch
model = torch.nn.Sequential(*[torch.nn.Linear(8, 8) for _ in range(20)])
total = 0
for step in range(300):
    loss = model(torch.ones(8)).sum()
    loss.backward()
    total = total + loss
)");
  const Json finding = run_job(1)["findings"][0];
  EXPECT_EQ(finding["metric"], "host.heap");
  EXPECT_EQ(gist_of(finding), "leak at job.py:5, held by autograd graph of Tensor 'total'");
}

TEST_F(FullVerdicts, ASpawnedRankIsKnownByItsProcessGroup) {
  write("job.py", R"(import os, torch
def train(rank):
    torch.distributed.init_process_group("gloo", "file://" + os.path.abspath("store"), rank=rank, world_size=2)
    kept = []
    for step in range(60):
        value = torch.ones(50_000)
        torch.distributed.all_reduce(value)
        kept += [value] * rank
if __name__ == "__main__":
    torch.multiprocessing.spawn(train, nprocs=2)
)");
  const Json finding = run_job(1)["findings"][0];
  EXPECT_EQ(gist_of(finding), "leak at job.py:6, held by list 'kept' in train()");
  EXPECT_EQ(finding["rank"], 1);
  EXPECT_EQ(finding["process"], "main");
}

TEST_F(Verdicts, ADataSetThatCachesLeaksInItsWorker) {
  write("job.py", R"(import torch
class Data(torch.utils.data.Dataset):
    cache = {}
    def __len__(self):
        return 400
    def __getitem__(self, index):
        self.cache[index] = torch.ones(20_000)
        return index
for batch in torch.utils.data.DataLoader(Data(), batch_size=2, num_workers=1):
    pass
)");
  const Json finding = run_job(1)["findings"][0];
  EXPECT_EQ(gist_of(finding), "leak at job.py:7, held by dict 'Data.cache'");
  EXPECT_EQ(finding["process"], "worker");
}

TEST_F(Verdicts, TorchsOwnFailureToAllocateIsAnOom) {
  write("job.py",
        "import torch\nfor step in range(30):\n    scores = torch.ones(1 << 45 if step == 20 else 1000)\n");
  const Json result = run_job(1);
  EXPECT_EQ(result["verdict"], "oom");
  EXPECT_EQ(result["findings"][0]["metric"], "cpu.tensors");
  EXPECT_EQ(result["findings"][0]["site"], "job.py:3");
}

TEST_F(FullVerdicts, LightningsValidationLoopIsJudged) {
  write("job.py", R"(import lightning, torch
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.outputs = torch.nn.Linear(64, 4096), []
    def training_step(self, batch):
        return self.layer(batch).mean()
    def validation_step(self, batch):
        self.outputs.append(self.layer(batch))
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)
data = torch.utils.data.DataLoader(torch.ones(160, 64), batch_size=8)
lightning.Trainer(max_epochs=8, logger=False, enable_checkpointing=False).fit(Model(), data, data)
)");
  const Json finding =
      answer({"run", torch("2.7.1") + ",lightning==2.5.1", "--", "python", "job.py"}, 1)["findings"][0];
  EXPECT_THAT(gist_of(finding), testing::MatchesRegex("leak at job.py:9, held by list '.*outputs'.*"));
  EXPECT_THAT(finding.value("step", ""), HasSubstr("lightning/pytorch/loops/"));
}

TEST_F(FullVerdicts, ALibTorchBinaryIsSampledOverTime) {
  write("job.cpp", R"(#include <ATen/ops/ones.h>
#include <unistd.h>
int main(int count, char**) {
  std::vector<at::Tensor> kept;
  for (int step = 0; step < 400; ++step) {
    const at::Tensor batch = at::ones({1'000'000}), result = at::ones({25'000});
    if (count > 1) kept.push_back(result);
    usleep(5000);
  }
})");
  write("job.py",
        "import os, subprocess, torch\nroot = torch.__path__[0]\n"
        "beside = os.path.dirname(os.path.realpath(root + '/lib/libc10.so'))  # conda's are links\n"
        "subprocess.check_call(['" COMPILER
        "', '-std=c++17', 'job.cpp', '-o', 'job', f'-I{root}/include', f'-L{root}/lib', "
        "f'-Wl,-rpath,{beside}', '-ltorch_cpu', '-lc10', '-Wl,--allow-shlib-undefined'])\n");
  const Output compiled = membisect({"run", environment(), "--in-place", "--", "python", "job.py"});
  ASSERT_TRUE(fs::exists(folder / "job")) << compiled.out << compiled.errors;
  // The results also pin the batches' holes, and that finding can be the larger.
  const Json findings = answer({"run", environment(), "--", "./job", "leak"}, 1)["findings"];
  double tensor_bytes = 0;
  for (const Json& finding : findings) {
    if (finding["metric"] == "cpu.tensors" && finding["kind"] == "leak")
      tensor_bytes = finding["bytes"].get<double>();
  }
  EXPECT_NEAR(tensor_bytes, 36e6, 10e6) << findings;
  EXPECT_EQ(answer({"run", environment(), "--", "./job"}, 0)["verdict"], "flat");
}

TEST_F(FullVerdicts, ThatFoolASimpleJudge) {
  take_job("verdicts/leak_python_floats.py");
  Json finding = run_job(1)["findings"][0];
  EXPECT_EQ(gist_of(finding), gist("leak", "history.append", "list 'history'"));
  EXPECT_NEAR(finding["bytes_per_step"].get<double>(), 15'000, 500);

  take_job("verdicts/leak_shared_batches.py");
  finding = run_job(1)["findings"][0];
  EXPECT_EQ(gist_of(finding), gist("leak", "for step", "list 'masks'"));
  EXPECT_EQ(finding["metric"], "host.shared");
  EXPECT_EQ(finding["bytes_per_step"], 64 * kib);
  EXPECT_EQ(finding["descriptors_per_step"], 1);

  take_job("verdicts/ok_replay_buffer.py");
  EXPECT_EQ(gist_of(run_job(0)["findings"][0]), gist("leak", "replay.append", "collections.deque 'replay'"));
  take_job("verdicts/ok_variable_shapes.py");
  EXPECT_EQ(run_job(0)["findings"][0]["shape"], "plateau");
}

TEST_F(FullVerdicts, SmallResultsPinTheHolesOfLargeOnes) {
  take_job("verdicts/leak_heap_holes.py");
  EXPECT_EQ(gist_of(run_job(1)["findings"][0]),
            gist("fragmentation", "predictions.append", "list 'predictions'"));
}

}  // namespace
}  // namespace membisect
