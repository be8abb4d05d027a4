#include "harness/environments/spec/env_text.hpp"
#include "harness/environments/spec/workload_choice.hpp"
#include "model/errors.hpp"
#include "tests/support/sandbox.hpp"

namespace membisect {
namespace {

using testing::AllOf;
using testing::ThrowsMessage;

constexpr const char* sample = R"([workload.train]
command = ["python", "train.py", "--epochs", 3]
requirements = "needs.txt"
default = true

[workload.other]
command = ["python", "other.py"]

[env.cpu]
python = "3.12"
conda = { pytorch = "2.5.1" }
pip = { accelerate = "1.3.0", tqdm = "*", zope.interface = ">=6" }
env = { OMP_NUM_THREADS = "1" }

[env.big]
image = "ubuntu"

[env.later]
rev = "main"

[runner.cluster]
kind = "slurm"
nodes = [{ gpu = "a100", gpus = 8, gres = "gpu:a100:8" }]

[runner.box]
kind = "ssh"
)";

class ConfigFile : public Sandbox {
 protected:
  Config load(const std::string& text) {
    write("needs.txt",
          "# ours\r\nscikit-learn  # why\r\n\r\nnumpy==2.0 \\\r\n  "
          "--hash=sha256:00\r\n--extra-index-url=file:///x\r\n");
    write("membisect.toml", text);
    fs::create_directories(folder / "below");
    return find_config(folder / "below");
  }
};

TEST_F(ConfigFile, IsFoundAboveAndRead) {
  const Config config = load(sample);
  const Workload workload = choose_workload({}, "", config);
  EXPECT_THAT(workload.command, ElementsAre("python", "train.py", "--epochs", "3"));
  EXPECT_THAT(workload.requirements,
              ElementsAre("scikit-learn", "numpy==2.0", "--extra-index-url file:///x"));
  EXPECT_EQ(workload.folder, folder);
  const EnvSpec spec = parse_env("cpu,torch==2.6.0,env.A=1", config, "--bad");
  EXPECT_EQ(spec.python, "3.12");
  EXPECT_EQ(spec.packages.at("torch").installer, Installer::conda);
  EXPECT_EQ(spec.packages.at("torch").specifier, "==2.6.0");
  EXPECT_EQ(spec.packages.at("tqdm").specifier, "");
  EXPECT_EQ(spec.packages.at("zope-interface").specifier, ">=6");
  EXPECT_EQ(spec.env, (StringMap{{"A", "1"}, {"OMP_NUM_THREADS", "1"}}));
  EXPECT_EQ(parse_env("big", config, "--bad").image, "ubuntu");
  EXPECT_EQ(parse_env("later", config, "--bad").rev, "main");
  EXPECT_EQ(parse_env("later,rev=HEAD~2", config, "--bad").rev, "HEAD~2");
  ASSERT_EQ(config.runners.size(), 2);
  EXPECT_EQ(config.runners[0].nodes.at(0).gres, "gpu:a100");
  EXPECT_EQ(config.runners[1].host, "box");
}

TEST_F(ConfigFile, ReadsTheSameFromWindows) {
  std::string utf16 = "\xFF\xFE";
  for (const char letter : std::string_view(sample))
    utf16 += letter == '\n' ? std::string("\r\0\n\0", 4) : std::string{letter, '\0'};
  for (const std::string& text : {utf16, std::string("\xEF\xBB\xBF") + sample}) {
    EXPECT_EQ(load(text).environments.at("cpu").packages.size(), 4);
  }
}

TEST_F(ConfigFile, ErrorsNameTheLineAndTheRemedy) {
  const std::vector<std::array<std::string, 3>> cases{
      {"[env.a]\npyhton = \"3.12\"\n", ":2:", "did you mean 'python'?"},
      {"[env.a]\npython = 3.10\n", ":2:", "put its value in quotes"},
      {"[env.a]\npip = { numpy = \"new\" }\n", ":2:", "not a version of numpy"},
      {"\n[envs.a]\n", ":2:", "did you mean 'env'?"},
      {"[workload.a]\ncommand = \"python x.py\"\n", ":2:", "must be a list"},
      {"[workload.a]\n", ":1:", "has no command"},
      {"[workload.a]\ncommand = [\"a\"]\nrequirements = [\"-e .\"]\n", ":3:", "write NAME"},
      {"[runner.a]\nkind = \"slrum\"\n", ":2:", "did you mean 'slurm'?"},
      {"[runner.a]\nhost = \"-oProxyCommand=x\"\n", ":2:", "does not start with '-'"},
      {"[runner.a]\npartition = \"gpu\"\n", ":2:", "write kind = \"slurm\""},
      {"[runner.a]\nimage = \"ubuntu\"\n", ":2:", "needs an engine"},
      {"[runner.a]\njobs = 0\n", ":2:", "a number from 1"},
      {"[[runner.a.nodes]]\ngpu = \"a100\"\n", ":1:", "reports its real GPUs by itself"},
      {"[env.a]\npython\u00A0= '3.12'\n", ":2:", "no-break spaces"},
      {"```toml\n[env.a]\n```\n", ":1:", "remove Markdown's fences"},
      {"My settings\n[env.a]\n", ":1:", "put # before a title"},
      {"[env.a\n", ":1:", "not valid TOML"}};
  for (const auto& [text, line, remedy] : cases) {
    const std::string toml = text;
    EXPECT_THAT([&] { load(toml); },
                ThrowsMessage<UsageError>(AllOf(HasSubstr("membisect.toml" + line), HasSubstr(remedy))));
  }
}

TEST(EnvText, APieceWithoutEqualsContinuesTheValue) {
  const EnvSpec spec = parse_env(
      "numpy>=2,<3,env.CONF=a:1,b:2,conda.pytorch==2.5.1,var.x=a==b,ray[tune,data]==2.9", {}, "ENV");
  EXPECT_EQ(spec.packages.at("numpy").specifier, ">=2,<3");
  EXPECT_EQ(spec.packages.at("ray").extras, "[tune,data]");
  EXPECT_EQ(spec.env.at("CONF"), "a:1,b:2");
  EXPECT_EQ(spec.vars.at("x"), "a==b");
  EXPECT_EQ(spec.packages.at("torch").installer, Installer::conda);
}

TEST(EnvText, MistakesGetARemedy) {
  for (const auto& [text, remedy] : {std::pair("numpy=2.2.6", "numpy==2.2.6"),
                                     {"evn.A=1", "'env.A'"},
                                     {"curent", "'current'"},
                                     {"numpy==2.2.6,tqdm", "comma between"},
                                     {"python=2.7", "python=3.12"},
                                     {"numpy==", "not a version"},
                                     {"./nowhere", "check the path"},
                                     {"", "is empty"}}) {
    EXPECT_THAT([env = text] { parse_env(env, {}, "--good"); },
                ThrowsMessage<UsageError>(AllOf(HasSubstr("--good"), HasSubstr(remedy))));
  }
}

TEST(WorkloadCommand, OnlyKnownNamesAreExpanded) {
  EXPECT_THAT(expand_command({"--n={n}{n}", "{'a': {n}}", "{other}"}, {{"n", "{n}2"}}),
              ElementsAre("--n={n}2{n}2", "{'a': {n}2}", "{other}"));
}

}  // namespace
}  // namespace membisect
