#include <list>

#include "model/text.hpp"
#include "tests/e2e/matrix/support.hpp"

namespace membisect {
namespace {

using Nights = Project;
using FullNights = Project;

TEST_F(Nights, OfNumpyPassRegressAndAreCured) {
  use_real_index();
  write("job.py", read_file(SOURCE_DIR "/workloads/regressions/priority_sampling.py"));
  const auto night_with = [&](const std::string& release, int exit_code) {
    use_matrix("steps = 150\n[env.latest]\npip = { numpy = '<=" + release + "' }");
    return cell_run(exit_code, {"--out", "report", "--no-reduce"})[0];
  };
  EXPECT_EQ(night_with("2.2.6", 0)["status"], "baseline");

  const Json cell = night_with("2.3.1", 1);
  EXPECT_EQ(cell["verdict"], "grows");
  EXPECT_EQ(cell["regressed"], true);
  EXPECT_EQ(cell["environment"]["packages"]["numpy"], "2.3.1");
  EXPECT_THAT(culprits_in(answer({"report", cell["bisect"].dump()}, 0)), ElementsAre("numpy 2.2.6 -> 2.3.0"));
  const fs::path bundle = "report" / fs::path(cell["bundle"].get<std::string>());
  EXPECT_THAT(text_of(bundle / "ISSUE.md"), HasSubstr("2.3.0"));
  EXPECT_THAT(text_of("report/junit.xml"), testing::AllOf(HasSubstr(R"(<failure type="regressed")"),
                                                          HasSubstr("Culprit: numpy 2.2.6 -&#62; 2.3.0")));

  EXPECT_EQ(night_with("2.3.2", 0)["status"], "cured");
  EXPECT_THAT(text_of("report/summary.md"), HasSubstr("numpy 2.3.1 -> 2.3.2"));
  EXPECT_THAT(text_of("report/junit.xml"), Not(HasSubstr("<failure")));
  EXPECT_FALSE(fs::exists(folder / bundle));
}

TEST_F(Nights, ASmallRiseIsBisectedOnceAndCanBeAccepted) {
  write("job.py", "import sys\nfor _ in range(100):\n    bytes(int(sys.argv[1]))\n");
  const auto night_with = [&](const char* size, int exit_code, const char* option = "--no-diagnose") {
    write("membisect.toml",
          std::string(
              "[matrix]\n[workload.job]\ncommand = ['python', 'job.py', '{size}']\n[env.e]\nvar.size = ") +
              size);
    return cell_run(exit_code, {option, "--no-reduce"})[0];
  };
  night_with("50_000_000", 0);
  EXPECT_EQ(night_with("54_000_000", 1, "--no-bisect")["bisect"], nullptr);
  const Json cell = night_with("54_000_000", 1);
  EXPECT_THAT(culprits_in(cell), ElementsAre("var.size 50000000 -> 54000000"));
  const Json again = night_with("54_000_000", 1);
  EXPECT_EQ(again["status"], "known");
  EXPECT_EQ(again["bisect"], cell["bisect"]);
  EXPECT_EQ(answer({"report"}, 0)["results"].size(), 1);

  EXPECT_GT(answer({"matrix", "--prune", "0"}, 0)["pruned"], 4);
  EXPECT_EQ(cell_run(1, {"--report"})[0], again);
  EXPECT_EQ(night_with("54_000_000", 0, "--accept")["status"], "baseline");
  EXPECT_EQ(night_with("54_000_000", 0)["status"], "passed");
}

TEST_F(Nights, CellsThatBreakStopNoOtherAndNeverPass) {
  write_job("brittle");
  write("membisect.toml", R"([workload.job]
command = ["python", "job.py"]
[workload.typo]
command = ["pyton", "job.py"]
[matrix]
envs = ["brittle==1.2", "brittle==9", "brittle==1.0,gpu=a100,driver=999", "./no/venv", "brittle==1.5", "brittle==1.0"]
exclude = [{ workload = "typo", env = ["brittle==1.2", "brittle==1.5"] }]
)");
  const Json cells = cell_run(125);
  EXPECT_THAT(statuses_in(cells), ElementsAre("broken", "broken", "broken", "broken", "no-baseline",
                                              "baseline", "broken", "broken", "broken", "broken"));
  EXPECT_THAT(cells[0]["log_tail"], HasSubstr("this release is broken"));
  EXPECT_THAT(cells[1]["reason"], HasSubstr("no release 9"));
  EXPECT_THAT(cells[2]["reason"], HasSubstr("--virtual"));
  EXPECT_THAT(cells[9]["reason"], HasSubstr("pyton"));
  EXPECT_THAT(text_of(".membisect/matrix/junit.xml"), HasSubstr(R"(tests="10" failures="0" errors="9")"));
  EXPECT_THAT(
      statuses_in(cell_run(125, {"--accept", "--cell", "job@brittle==1.2", "--cell", cells[4]["id"]})),
      ElementsAre("broken", "baseline"));
}

TEST_F(Nights, ARunnerThatFailsOneJobLetsTheOthersRun) {
  write("job.py",
        "import os, signal, time\nif os.environ['KILL'] == 'yes':\n"
        "    worker = int(open(f'/proc/{os.getppid()}/stat').read().split()[3])\n"
        "    assert b'membisect-worker' in open(f'/proc/{worker}/cmdline', 'rb').read()\n"
        "    os.kill(worker, signal.SIGKILL)\nfor _ in range(100):\n    pass\n");
  use_matrix("axes.env.KILL = ['yes', 'no']\n[runner.here]\nretries = 0");
  const Json cells = cell_run(125);
  EXPECT_THAT(statuses_in(cells), ElementsAre("broken", "baseline"));
  EXPECT_THAT(cells[0]["reason"], HasSubstr("runner here lost"));
}

TEST_F(Nights, ShardsAtOnceAndMergedTwiceAreOneNight) {
  write_job("calm");
  use_matrix("axes = { calm = ['1.0', '*'], var.x = ['a', 'b'] }\nexclude = [{ calm = '*', var.x = 'b' }]");
  const Descriptor log = memory_file();
  std::list<Child> shards;
  for (const std::string shard : {"1", "2"})
    shards.emplace_back(command({"matrix", "--shard", shard + "/2", "--out", outside / "out" / shard}), log,
                        log);
  for (Child& shard : shards)
    EXPECT_TRUE(eventually([&] { return shard.ends_within(0); }) && shard.finish().succeeded())
        << text_of(log.path());
  const Json direct = cell_run(0, {"--report"});

  const auto merge = [&](const fs::path& from, int exit_code) {
    return cell_run(exit_code, {"--state", "merged", "--merge", from});
  };
  EXPECT_THAT(statuses_in(merge(outside / "out/2", 125)), ElementsAre("missing", "baseline", "missing"));
  EXPECT_EQ(merge(outside / "out", 0), direct);
  EXPECT_EQ(merge(outside / "out", 0), direct);
  EXPECT_THAT(statuses_in(merge(outside / "out/1/nights.json", 125)),
              ElementsAre("baseline", "missing", "baseline"));
}

TEST_F(Nights, ADryRunResolvesAndWeighsButInstallsNothing) {
  write_job("calm");
  use_matrix("envs = ['calm==*', 'calm==2.0,second==1.0']");
  const StringMap before = snapshot(folder);
  const Json plan = answer({"matrix", "--dry-run"}, 0);
  EXPECT_EQ(plan["trials"], 4);
  EXPECT_EQ(plan["cells"][0]["environment"]["packages"]["calm"], "2.0");
  EXPECT_EQ(plan["download_bytes"],
            fs::file_size(BUILD_DIR "/tests/index/calm/calm-2.0-py3-none-any.whl") +
                fs::file_size(BUILD_DIR "/tests/index/second/second-1.0-py3-none-any.whl"));
  EXPECT_EQ(snapshot(folder), before);
  EXPECT_FALSE(fs::exists(folder / ".membisect") || fs::exists(outside / "the cache/envs"));
}

TEST_F(FullNights, ANightlyIndexFloatsAndItsBuildsAreBisected) {
  const auto publish = [&](const char* days) {
    do_run({TEST_PYTHON, "-B", "-c", R"(import pathlib, sys
sys.path.append(sys.argv[1])
from make_index import CALM, LEAK, write_wheel
folder = pathlib.Path("nightly/calm")
folder.mkdir(parents=True, exist_ok=True)
for day in sys.argv[2]:
    wheel = f"calm-3.0.dev{day}-py3-none-any.whl"
    write_wheel(folder / wheel, "calm", f"3.0.dev{day}", LEAK if day >= "3" else CALM, [])
    print(f'<a href="{wheel}">{wheel}</a>', file=open(folder / "index.html", "a"))
)",
            SOURCE_DIR "/tests/support", days});
  };
  write_job("calm");
  use_matrix("[env.nightly]\npip.calm = '*'\nindex = 'file://" + outside.string() + "/nightly'");
  publish("1");
  EXPECT_EQ(cell_run(0)[0]["environment"]["packages"]["calm"], "3.0.dev1");
  publish("234");
  EXPECT_THAT(culprits_in(cell_run(1, {"--no-reduce", "--no-diagnose"})[0]),
              ElementsAre("calm 3.0.dev2 -> 3.0.dev3"));
}

TEST_F(FullNights, APackageIsToldFromTheCommitsThatCameWithIt) {
  write_job("leaky");
  use_matrix("[env.e]\npip.leaky = '1.7'");
  commit("first");
  cell_run(0);
  write("job.py", "# moves the loop\n" + text_of("job.py"));
  use_matrix("[env.e]\npip.leaky = '1.11'");
  commit("second");
  const Json result = answer({"report", cell_run(1, {"--no-reduce"})[0]["bisect"].dump()}, 0);
  EXPECT_THAT(culprits_in(result), ElementsAre("leaky 1.8 -> 1.10"));
  EXPECT_THAT(result["cleared"], ElementsAre("rev"));
}

TEST_F(FullNights, AVenvThatWasUpgradedInPlaceIsPutBackForTheBisect) {
  write_job("leaky");
  const std::string uv = BUILD_DIR "/lib/membisect/uv";
  do_run({uv, "venv", "--python", TEST_PYTHON, "venv"});
  use_matrix("envs = ['" + outside.string() + "/venv']");
  do_run({uv, "pip", "install", "--python", "venv", "leaky==1.7", "calm==1.0"});
  cell_run(0);
  do_run({uv, "pip", "install", "--python", "venv", "leaky==1.11", "calm==2.0"});
  EXPECT_THAT(culprits_in(cell_run(1, {"--no-reduce"})[0]), ElementsAre("leaky 1.8 -> 1.10"));
}

TEST_F(FullNights, TwoVirtualGpusRunAtOnceOnTheirOwnSlurmNodes) {
  use_real_index();
  fs::create_directories(outside / "landed");
  // The first two trials wait for each other.
  write("job.py", R"(import os, subprocess, torch
name, kept = torch.cuda.get_device_name(), []
open(os.path.join(os.environ["LANDED"], os.environ["SLURMD_NODENAME"] + " " + name), "w")
subprocess.run('until [ $(ls "$LANDED" | wc -l) -ge 2 ]; do sleep 0.1; done', shell=True)
for _ in range(100):
    batch = torch.empty(250_000, device="cuda")
    kept.append(batch if "4090" in name and os.environ["KEEP"] == "yes" else None)
)");
  variables["LANDED"] = outside / "landed";
  const std::string matrix = "axes.gpu = ['a100', '4090']\nenvs = ['t']\ntimeout = '5m'\n[runner.cluster]\n" +
                             start_slurm() + R"(nodes = [
  { gpu = "a100", virtual = true, constraint = "a100" },
  { gpu = "4090", virtual = true, gres = "gpu:rtx4090" },
]
[env.t]
python = "3.11"
pip.torch = "2.5.1"
env.KEEP = )";
  use_matrix(matrix + "'no'");
  const Json first = cell_run(0, {"--virtual", "--keep-writes", outside / "landed"});
  EXPECT_THAT(statuses_in(first), ElementsAre("baseline", "baseline"));
  EXPECT_EQ(first[0]["measured_on"], "virtual-gpu");
  EXPECT_THAT(snapshot(outside / "landed"),
              ElementsAre(testing::Key(testing::EndsWith("big NVIDIA A100-SXM4-40GB")),
                          testing::Key(testing::EndsWith("small NVIDIA GeForce RTX 4090"))));
  use_matrix(matrix + "'yes'");
  const Json second = cell_run(1, {"--virtual", "--no-reduce", "--no-diagnose"});
  EXPECT_THAT(statuses_in(second), ElementsAre("passed", "regressed"));
  EXPECT_EQ(second[1]["outcome"], "predicted");
  EXPECT_THAT(culprits_in(second[1]), ElementsAre("env.KEEP no -> yes"));
  // Real GPUs have histories of their own.
  EXPECT_THAT(statuses_in(cell_run(125, {"--report"})), ElementsAre("missing", "missing"));
  EXPECT_THAT(leftovers(), IsEmpty());
}

TEST_F(Nights, BadInputGetsExit2AndTheRemedy) {
  write_job("calm");
  write("cut.json", text_of(SOURCE_DIR "/tests/fixtures/nights-v1.json").substr(0, 500));
  const std::string good = "envs = ['calm==1.0']\n";
  const std::vector<std::tuple<std::string, Words, std::string>> cases{
      {"env = ['x']", {}, "did you mean 'envs'?"},
      {"", {}, "has no environment"},
      {"envs = ['curent']", {}, "membisect.toml:4: env curent: no environment is named"},
      {good + "workloads = ['jbo']", {}, "did you mean 'job'?"},
      {"axes.python = [3.10]", {}, "put its value in quotes"},
      {"axes.calm = []", {}, "give it a value"},
      {good + "exclude = [{ env = 'calm==1.1' }]", {}, "membisect.toml:5: the matrix has no env"},
      {good + "exclude = [{ workload = 'job' }]", {}, "every cell is excluded"},
      {good + "tolerance = 0.05", {}, "like tolerance = \"5%\""},
      {good + "labels.a100 = ['big']", {}, "no cell has the GPU 'a100'"},
      {good, {"--shard", "0/2"}, "counting from 1"},
      {good, {"--cell", "job@calm==1.1"}, "did you mean 'job@calm==1.0'?"},
      {good, {"--accept", "--report"}, "excludes"},
      {good, {"--merge", "absent"}, "check the path"},
      {good, {"--merge", "cut.json"}, "cut.json is not a whole nights.json"},
      {good, {"--out", "job.py"}, "name another folder with --out"},
      {good, {"--", "python", "job.py"}, "[workload.NAME]"}};
  for (auto [lines, options, remedy] : cases) {
    use_matrix(lines);
    options.insert(options.begin(), "matrix");
    const Output output = membisect(options);
    EXPECT_EQ(output.status.code, 2) << remedy;
    EXPECT_THAT(output.errors, HasSubstr(remedy));
  }
}

}  // namespace
}  // namespace membisect
