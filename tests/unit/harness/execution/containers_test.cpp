#include "harness/environments/resolve/image_order.hpp"
#include "harness/execution/containers/containerfile.hpp"
#include "harness/execution/containers/run_arguments.hpp"
#include "tests/support/sandbox.hpp"

namespace membisect {
namespace {

using testing::Contains;
using testing::IsSupersetOf;

const ContainerPlan plan{.name = "n",
                         .image = "id",
                         .command = {"/loader", "a b"},
                         .mounts = {{"/data, \"x\""}, {"/cache", true}},
                         .gpus = {"GPU-1", "GPU-2"},
                         .user = "7:8"};

TEST(RunArguments, GiveEachEngineItsOwnGpuFlags) {
  EXPECT_THAT(run_arguments("docker", plan),
              IsSupersetOf({R"(--gpus="device=GPU-1,GPU-2")", "--user=7:8", "--rm", "--network=none"}));
  EXPECT_THAT(run_arguments("podman", plan),
              IsSupersetOf({"--device=nvidia.com/gpu=GPU-1", "--device=nvidia.com/gpu=GPU-2",
                            "--security-opt=label=disable"}));
  EXPECT_THAT(run_arguments("apptainer", plan), IsSupersetOf({"--nv", "--network=none", "--no-eval"}));
}

TEST(RunArguments, MountReadOnlyByDefaultAndQuoteOddPaths) {
  for (const char* engine : {"podman", "docker", "apptainer"}) {
    const Words words = run_arguments(engine, plan);
    EXPECT_THAT(words, Contains(R"(--mount=type=bind,"source=/data, ""x""","destination=/data, ""x""",ro)"));
    EXPECT_THAT(words, Contains("--mount=type=bind,source=/cache,destination=/cache"));
    EXPECT_EQ(words.back(), "a b");
  }
}

TEST(ImageOrder, TakesTheTagsThatAreSpeltLikeTheEnds) {
  const TagLister tags = [](const std::string&) {
    return Words{"24.12-py3", "25.10-py3",     "25.02-py3",      "25.02-py3-igpu", "latest",
                 "25.09-py3", "12.9.0-a22.04", "12.10.1-a22.04", "12.9.0-a24.04"};
  };
  EXPECT_THAT(images_between("r:24.12-py3", "r:25.10-py3", {}, tags),
              ElementsAre("r:25.02-py3", "r:25.09-py3"));
  EXPECT_THAT(images_between("r:13.0.0-a22.04", "r:12.4.1-a22.04", {}, tags),
              ElementsAre("r:12.10.1-a22.04", "r:12.9.0-a22.04"));
  EXPECT_THAT(images_between("r:24.12-py3", "other:25.10-py3", {}, tags), IsEmpty());
  EXPECT_THAT(images_between("a", "r:25.10-py3", {{"a", "b", "r:25.?0*", "c"}}, tags), ElementsAre("b"));
  EXPECT_THAT(images_between("r:24.12-py3", "r:25.09-py3", {{"r:2*-py3*"}}, tags),
              ElementsAre("r:25.02-py3", "r:25.02-py3-igpu"));
}

TEST(Containerfile, PinsThePackagesAndKeepsValuesAsText) {
  ResolvedEnv environment;
  environment.image.reference = "base:1";
  environment.image.gives_python = true;
  environment.pip["numpy"].version = "2.3.0";
  environment.env["ODD"] = R"($HOME "x")";
  EXPECT_THAT(containerfile_of(environment),
              testing::AllOf(HasSubstr("FROM base:1\n"), HasSubstr(R"("numpy==2.3.0")"),
                             HasSubstr(R"(ENV ODD="\$HOME \"x\"")")));
}

}  // namespace
}  // namespace membisect
