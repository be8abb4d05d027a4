#include <fmt/chrono.h>

#include "harness/util/installation.hpp"
#include "tests/support/rig.hpp"

namespace membisect {
namespace {

/// With the indexes of served_indexes.py.
class ServedIndexes : public Sandbox {
 protected:
  ServedIndexes() {
    EXPECT_TRUE(eventually([&] { return read_file_if_exists(port_.path()).value_or("").ends_with('\n'); }));
    top = fmt::format("http://127.0.0.1:{}/", std::stoi(read_file(port_.path())));
    variables["UV_DEFAULT_INDEX"] = top + "simple";
    variables["NO_PROXY"] = variables["no_proxy"] = "127.0.0.1";
  }

  [[nodiscard]] Json packages_of(const std::string& environment) const {
    return answer({"env", "show", environment}, 0)["packages"];
  }

  static std::string days_ago(int days) {
    return fmt::format("{:%F}", fmt::gmtime(std::time(nullptr) - std::time_t{86'400} * days));
  }

  std::string top;

 private:
  Descriptor port_ = memory_file();
  Child server_{{{TEST_PYTHON, "-B", SOURCE_DIR "/tests/support/served_indexes.py", outside / "indexes"}},
                port_,
                port_};
};

TEST_F(ServedIndexes, StableAgainstNightlyBisectsToTheDayThoughItIsNoLongerListed) {
  write_job("core");
  const Json result = bisect("core==1.3,helper==2.0",
                             "core==1.6.0.dev20260210,helper==2.0,index=" + top + "whl/nightly/cu126");
  EXPECT_THAT(culprits_in(result), ElementsAre("core 1.5.0.dev20260118+cu126 -> 1.5.0.dev20260119+cu126"))
      << result["reason"];
}

TEST_F(ServedIndexes, ANightlyThatIsNoLongerListedCanBeNamedAndBuilt) {
  const std::string environment = "core==1.5.0.dev20260120,index=" + top + "whl/nightly/cu126";
  write_job("core");
  EXPECT_EQ(answer({"run", environment, "--no-diagnose", "--", "python", "job.py"}, 1)["verdict"], "grows");
  EXPECT_THAT(membisect({"env", "show", environment, "--containerfile"}).out,
              HasSubstr("--index-url=" + top + "whl/nightly/cu126"));
}

TEST_F(ServedIndexes, AWheelOfBothEnvironmentsIsDownloadedOnce) {
  write_job("core");
  write_file(outside / "indexes/slow", "");
  std::ignore = bisect("core==1.3,common==1.0", "core==1.4,common==1.0");
  const auto is_copy = [](const auto& entry) { return entry.path().filename() == "common.py"; };
  EXPECT_EQ(std::ranges::count_if(fs::recursive_directory_iterator(outside / "uv"), is_copy), 1);
}

TEST_F(ServedIndexes, TwoBuildsComeFromTwoIndexes) {
  write_job("core");
  const auto build = [&](const char* version, const char* cuda) {
    return fmt::format("core=={},index={}whl/{}", version, top, cuda);
  };
  EXPECT_THAT(culprits_in(bisect(build("1.0", "cu126"), build("1.4", "cu128"))),
              ElementsAre("core 1.2+cu128 -> 1.3+cu128"));
  EXPECT_THAT(culprits_in(bisect(build("1.4", "cu126"), build("1.4", "cu128"))),
              ElementsAre("core 1.4+cu126 -> 1.4+cu128"));
  EXPECT_THAT(culprits_in(bisect("core==1.4", build("1.4", "cu128"))), ElementsAre("core 1.4 -> 1.4+cu128"));
}

TEST_F(ServedIndexes, PipsExtraIndexHidesNothing) {
  variables["PIP_INDEX_URL"] = variables.extract("UV_DEFAULT_INDEX").mapped();
  variables["PIP_EXTRA_INDEX_URL"] = top + "whl/nightly/cu126";
  EXPECT_EQ(packages_of("helper==*")["helper"], "2.0");
}

TEST_F(ServedIndexes, AProjectsSourcesAndCredentialsAreUsedAndAStrangersReleasesAreNot) {
  write("pyproject.toml",
        fmt::format("[tool.uv.sources]\nown = {{ index = 'our-own' }}\ncore = [{{ index = 'cuda', marker = "
                    "\"sys_platform == 'linux'\" }}]\n"
                    "[[tool.uv.index]]\nname = 'our-own'\nurl = '{0}private'\nexplicit = true\n"
                    "[[tool.uv.index]]\nname = 'cuda'\nurl = '{0}whl/cu126'\nexplicit = true\n",
                    top));
  EXPECT_EQ(packages_of("core==1.2")["core"], "1.2+cu126");
  write_job("own");
  const Output refused = membisect({"--good", "own==1.0", "--bad", "own==1.4", "--", "python", "job.py"});
  EXPECT_EQ(refused.status.code, 3) << refused.errors;
  EXPECT_THAT(refused.errors, HasSubstr("credentials"));

  variables["UV_INDEX_OUR_OWN_USERNAME"] = "me";
  variables["UV_INDEX_OUR_OWN_PASSWORD"] = "p@ss word";
  const Json result = bisect("own==1.0", "own==1.4");
  EXPECT_THAT(culprits_in(result), ElementsAre("own 1.2 -> 1.3"));
  EXPECT_THAT(result["culprits"][0]["skipped"], IsEmpty());
  EXPECT_THAT(result.dump() + read_file(folder / ".membisect/results.db"), Not(HasSubstr("p%40ss")));
}

TEST_F(ServedIndexes, ACompiledExtensionMovesWithTorch) {
  write_job("torch, fused");
  const Json result = bisect("torch==2.0,fused==1.0", "torch==2.7,fused==3.0");
  EXPECT_THAT(culprits_in(result), ElementsAre("torch 2.4 -> 2.5")) << result["reason"];
  EXPECT_THAT(result["evidence"].dump(), HasSubstr("is compiled for another torch"));
}

TEST_F(ServedIndexes, ADateGivesEachPackageItsReleaseOfThatDayUnlessItIsPinned) {
  EXPECT_EQ(packages_of("front==*,date=" + days_ago(350)), (Json{{"front", "1.1"}, {"dated", "1.1"}}));
  EXPECT_EQ(packages_of("front==1.4,date=" + days_ago(350)), (Json{{"front", "1.4"}, {"dated", "1.1"}}));
  EXPECT_THAT(membisect({"env", "show", "date=01/06/2025"}).errors, HasSubstr("with the year first"));
  write_job("front");
  EXPECT_THAT(culprits_in(bisect("date=" + days_ago(450), "front==1.4")), ElementsAre("dated 1.2 -> 1.3"));
}

TEST_F(ServedIndexes, WithoutAGoodEnvironmentItLooksBack) {
  const auto looked_back = [&](const char* environment, int exit_code = 0) {
    return answer({"--bad", environment, "--no-reduce", "--", "python", "job.py"}, exit_code);
  };
  write_job("front");
  EXPECT_THAT(culprits_in(looked_back("front==1.4")), ElementsAre("dated 1.2 -> 1.3"));

  write("job.py", "import core\nkept = []\nfor _ in range(100):\n    kept.append(core.step())\n");
  const Json own_fault = looked_back("core==1.4");
  EXPECT_EQ(own_fault["outcome"], "workload");
  EXPECT_EQ(own_fault["finding"]["site"], "job.py:4");
  EXPECT_THAT(own_fault.value("reason", ""),
              HasSubstr("back to core==1.0, so the program itself is the suspect"));
  EXPECT_THAT(looked_back("core==1.0", 125).value("reason", ""),
              HasSubstr("no earlier environment could be run"));

  write_job("core");
  EXPECT_EQ(looked_back("core==1.4")["outcome"], "no-difference");
}

TEST_F(ServedIndexes, EachKindOfLockGivesWhatItLockedFromItsOwnIndex) {
  write("pyproject.toml",
        fmt::format("[project]\nname = 'mine'\nversion = '1'\nrequires-python = '>=3.8'\n"
                    "dependencies = ['core==1.3', 'helper==1.0', \"front; sys_platform == 'win32'\"]\n"
                    "[project.optional-dependencies]\nmore = ['dated==1.1']\n[tool.uv.sources]\ncore = {{ "
                    "index = 'cuda' }}\n"
                    "[[tool.uv.index]]\nname = 'cuda'\nurl = '{}whl/cu128'\nexplicit = true\n",
                    top));
  const Output locked =
      run_captured({{find_tool("uv").value_or(BUILD_DIR "/tools/bin/uv"), "export", "-o", "pylock.toml"},
                    variables,
                    folder});
  ASSERT_TRUE(locked.status.succeeded()) << locked.errors;
  const std::string poetry = fmt::format(R"([[package]]
name = "core"
version = "1.3+cu128"
{{}}
[package.source]
type = "legacy"
url = "{}whl/cu128"
[[package]]
name = "helper"
version = "1.0"
{{}}
[package.dependencies]
front = {{{{version = "*", markers = 'sys_platform == "win32"'}}}}
[[package]]
name = "front"
version = "1.4"
{{}}
[metadata]
python-versions = "^3.8"
content-hash = "0"
)",
                                         top);
  const std::string in_main = "groups = ['main']";
  write("new/poetry.lock", fmt::format(fmt::runtime(poetry), in_main, in_main,
                                       in_main + "\nmarkers = 'sys_platform == \"win32\"'"));
  write("old/poetry.lock", fmt::format(fmt::runtime(poetry), "", "", ""));
  write("bare/uv.lock", read_file(folder / "uv.lock"));
  EXPECT_EQ(packages_of("uv.lock,extra=more")["dated"], "1.1");
  fs::remove(folder / "pyproject.toml");
  for (const char* lock : {"bare/uv.lock", "pylock.toml", "new/poetry.lock", "old/poetry.lock"})
    EXPECT_EQ(packages_of(lock), (Json{{"core", "1.3+cu128"}, {"helper", "1.0"}})) << lock;

  write_job("core");
  EXPECT_THAT(culprits_in(bisect("pylock.toml,core==1.1", "pylock.toml")),
              ElementsAre("core 1.2+cu128 -> 1.3+cu128"));
  write("uv.lock", "<<<<<<< HEAD\n");
  EXPECT_THAT(membisect({"env", "show", "uv.lock"}).errors, HasSubstr("not valid TOML at line 1"));
}

TEST_F(ServedIndexes, ASearchOverCommitsGoesOnIntoTheLockOfTheGuiltyOne) {
  const auto commit = [&](const char* subject, const char* dated, const char* helper) {
    write("pyproject.toml", fmt::format("[project]\nname = 'mine'\nversion = '1'\nrequires-python = "
                                        "'>=3.8'\ndependencies = ['dated=={}', 'helper=={}']\n",
                                        dated, helper));
    write("notes.txt", subject);
    const Output done = run_captured(
        {{"sh", "-c",
          R"("$0" lock && git init -q && git add . && git -c user.name=n -c user.email=n@example.org commit -qm "$1")",
          BUILD_DIR "/tools/bin/uv", subject},
         variables,
         folder});
    EXPECT_TRUE(done.status.succeeded()) << done.errors;
  };
  write_job("dated, helper");
  commit("Begin", "1.0", "1.0");
  commit("Take a newer dated", "1.1", "1.0");
  commit("Refresh the lock", "1.4", "2.0");
  commit("Write notes", "1.4", "2.0");
  const Json result = bisect("uv.lock,rev=HEAD~3", "uv.lock");
  ASSERT_THAT(culprits_in(result), ElementsAre("dated 1.2 -> 1.3")) << result["reason"];
  EXPECT_EQ(result["culprits"][0]["rev"]["subject"], "Refresh the lock");
  EXPECT_EQ(result["cures"][0]["works"], true);

  write("membisect.toml", "[workload.job]\ncommand = ['python', 'job.py']\n[matrix]\nenvs = ['uv.lock']\n");
  EXPECT_EQ(Json::parse(membisect({"matrix", "--json"}).out)["cells"][0]["environment"]["packages"]["dated"],
            "1.4");
}

}  // namespace
}  // namespace membisect
