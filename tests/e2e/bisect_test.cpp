#include <future>

#include "harness/util/installation.hpp"
#include "tests/support/sandbox.hpp"

namespace membisect {
namespace {

class Bisect : public Sandbox {
 protected:
  fs::path make_venv(const std::string& name, const Words& packages) {
    const fs::path uv = find_tool("uv").value();
    Words install{uv, "pip", "install", "--link-mode", "copy", "--python", outside / name};
    install.insert(install.end(), packages.begin(), packages.end());
    for (const Words& step : {Words{uv, "venv", "--python", TEST_PYTHON, outside / name}, install}) {
      const Output output = run_captured({step, variables});
      EXPECT_TRUE(output.status.succeeded()) << output.errors;
    }
    return outside / name;
  }
};

TEST_F(Bisect, PassesOverYankedAndPreReleasesAndClearsTheRest) {
  write_job("calm, leaky");
  const Json result = bisect("leaky==1.0,calm==1.0,env.UNUSED=1", "leaky==1.13,calm==2.0");
  EXPECT_THAT(culprits_in(result), ElementsAre("leaky 1.8 -> 1.10"));
  EXPECT_EQ(result["culprits"][0]["skipped"], Json::array());
  EXPECT_EQ(result["cleared"], Json({"calm", "env.UNUSED"}));
  EXPECT_EQ(result["finding"]["step"], "job.py:2");
}

TEST_F(Bisect, StepsAroundReleasesThatCrashQuitOrDoNotInstall) {
  write_job("brittle");
  const Json result = bisect("brittle==1.0", "brittle==1.6");
  EXPECT_THAT(culprits_in(result), ElementsAre("brittle 1.1 -> 1.5"));
  EXPECT_EQ(result["culprits"][0]["skipped"], Json({"1.2", "1.3", "1.4"}));
}

TEST_F(Bisect, BlamesTheDependencyThatAReleaseOnlyLetIn) {
  write_job("wrapper");
  const Json result = bisect("wrapper==1.0", "wrapper==2.0");
  EXPECT_THAT(culprits_in(result), ElementsAre("leaky 1.8 -> 1.10"));
}

TEST_F(Bisect, BlamesTheDependencyThatAReleaseForcedToMove) {
  write_job("floor");
  EXPECT_THAT(culprits_in(bisect("floor==1.0", "floor==2.0")), ElementsAre("leaky 1.8 -> 1.10"));
}

TEST_F(Bisect, DoesNotClearALeakThatHidesBehindAPeak) {
  write_job("calm, peaky, second");
  const Json result = bisect("calm==1.0,peaky==1.0,second==1.0", "calm==2.0,peaky==3.0,second==3.0");
  EXPECT_THAT(culprits_in(result), ElementsAre("peaky 1.0 -> 2.0", "second 1.0 -> 2.0"));
  EXPECT_EQ(result["culprits"][1]["finding"]["kind"], "leak");
  EXPECT_EQ(result["cleared"], Json({"calm"}));
}

TEST_F(Bisect, KeepsPrivatePackagesAndHarmlessConflictsAsTheyAre) {
  write_job("leaky, private");
  Words ends;
  for (const std::string version : {"1.2", "1.12"}) {
    ends.push_back(make_venv(version, {"leaky==" + version, "calm==1.0"}));
    const fs::path site = fs::directory_iterator(fs::path(ends.back()) / "lib")->path() / "site-packages";
    write(site / "private.py",
          "import calm\nassert 'calm-1.0.dist-info' in __import__('os').listdir(calm.__file__[:-7])\nstep = "
          "calm.step\n");
    write(site / "private-1.dist-info/METADATA",
          "Name: private\nVersion: 1\nRequires-Dist: leaky<2\nRequires-Dist: calm>=2\n");
  }
  EXPECT_THAT(culprits_in(bisect(ends[0], ends[1])), ElementsAre("leaky 1.8 -> 1.10"));
}

TEST_F(Bisect, FindsTwoIndependentCulprits) {
  write_job("leaky, second");
  EXPECT_THAT(culprits_in(bisect("leaky==1.7,second==1.0", "leaky==1.11,second==3.0")),
              ElementsAre("leaky 1.8 -> 1.10", "second 1.0 -> 2.0"));
}

TEST_F(Bisect, NamesNoCulpritAmongPackagesThatOnlyInstallTogether) {
  write_job("engine, plugin");
  EXPECT_EQ(bisect("engine==1.0,plugin==1.0", "engine==2.0,plugin==2.0", 125)["outcome"], "confounded");
  write_job("engine");
  const Json result = bisect("engine==1.0,plugin==1.0", "engine==2.0,plugin==2.0");
  EXPECT_THAT(culprits_in(result), ElementsAre("engine 1.0 -> 2.0"));
  EXPECT_EQ(result["culprits"][0]["moved_with"], Json({"calm", "plugin"}));
}

TEST_F(Bisect, FindsAHigherPeak) {
  write_job("peaky");
  const Json result = bisect("peaky==1.0", "peaky==3.0");
  EXPECT_THAT(culprits_in(result), ElementsAre("peaky 1.0 -> 2.0"));
  EXPECT_EQ(result["finding"]["kind"], "peak");
  EXPECT_NEAR(result["finding"]["bytes"].get<double>(), 40e6, 0.4e6);
}

TEST_F(Bisect, SaysSoWhenNoChangeIsToBlame) {
  write_job("leaky");
  EXPECT_EQ(bisect("leaky==1.0", "leaky==2.0")["outcome"], "no-difference");
  EXPECT_EQ(bisect("leaky==1.10", "leaky==1.13")["outcome"], "workload");
  EXPECT_EQ(bisect("leaky==1.10", "leaky==1.0")["outcome"], "reversed");
}

TEST_F(Bisect, AnEndThatCrashesIsInconclusiveWithItsLog) {
  write_job("brittle");
  for (const Json& result :
       {bisect("brittle==1.2", "brittle==1.6", 125), bisect("brittle==1.0", "brittle==1.2", 125)}) {
    EXPECT_EQ(result["outcome"], "inconclusive");
    EXPECT_THAT(culprits_in(result), IsEmpty());
    EXPECT_THAT(result.value("log_tail", ""), HasSubstr("this release is broken"));
  }
  EXPECT_EQ(bisect("brittle==1.4", "brittle==1.6", 125)["outcome"], "inconclusive");
}

TEST_F(Bisect, ReusesTrialsUntilSomethingThatTheyReadChanges) {
  write("settings.txt", "a");
  write("data/1", "");
  write("job.py",
        "import leaky\nopen('settings.txt').read()\n__import__('os').listdir('data')\nfor _ in range(100):\n "
        "   leaky.step()\n");
  const auto reused = [&] { return bisect("leaky==1.8", "leaky==1.10")["trials_cached"].get<int>(); };
  EXPECT_EQ(reused(), 0);
  write("unrelated.json", "{}");
  EXPECT_GE(reused(), 3);
  write("settings.txt", "b");
  EXPECT_EQ(reused(), 0);
  write("data/2", "");
  EXPECT_EQ(reused(), 0);
  variables["BATCH"] = "2";
  EXPECT_EQ(reused(), 0);
  EXPECT_EQ(answer({"--good", "leaky==1.8", "--bad", "leaky==1.10", "--fresh", "--", "python", "job.py"},
                   0)["trials_cached"],
            0);
}

TEST_F(Bisect, OtherProcessesSharedMemoryIsNoInput) {
  write("job.py",
        "import os, leaky\nos.scandir('/dev/shm').close()\nfor _ in range(100):\n    leaky.step()\n");
  EXPECT_EQ(bisect("leaky==1.8", "leaky==1.10")["trials_cached"], 0);
  const fs::path others = fs::path("/dev/shm") / outside.filename();
  write_file(others, "");
  EXPECT_GT(bisect("leaky==1.8", "leaky==1.10")["trials_cached"], 0);
  fs::remove(others);
}

TEST_F(Bisect, ReadsExistingVenvsAndNeverChangesThem) {
  const fs::path good = make_venv("old venv", {"wrapper==2.0", "leaky==1.2", "calm==1.0"});
  const fs::path bad = make_venv("new venv", {"wrapper==2.0", "leaky==1.12", "calm==2.0", "second==1.0"});
  const auto before = std::pair(snapshot(good), snapshot(bad));
  // A console script, which must be pointed at each environment in between.
  write_job("wrapper");
  const Json result = answer({"--good", good, "--bad", bad, "--", "run-wrapper"}, 0);
  EXPECT_THAT(culprits_in(result), ElementsAre("leaky 1.8 -> 1.10"));
  EXPECT_EQ(result["cleared"], Json({"calm", "second"}));
  EXPECT_THAT(culprits_in(bisect(bad.string() + ",leaky==1.5", bad)), ElementsAre("leaky 1.8 -> 1.10"));
  EXPECT_EQ(std::pair(snapshot(good), snapshot(bad)), before);
}

TEST_F(Bisect, TakesEnvironmentsWorkloadAndVariablesFromTheConfiguration) {
  write("job.py",
        "import sys, calm\nkept = []\nfor _ in range(100):\n    kept.append(bytearray(int(sys.argv[1])))\n");
  write("membisect.toml", R"([workload.job]
command = ["python", "job.py", "{size}"]
requirements = ["calm"]
[env.base]
var = { size = 0 }
)");
  EXPECT_THAT(culprits_in(answer({"--good", "base", "--bad", "base,var.size=90000"}, 0)),
              ElementsAre("var.size 0 -> 90000"));
}

TEST_F(Bisect, UsesPipsIndexWhenUvHasNone) {
  write_job("second");
  variables["PIP_INDEX_URL"] = variables.extract("UV_DEFAULT_INDEX").mapped();
  variables["UV_NO_CONFIG"] = "1";
  std::erase_if(variables, [](const auto& entry) {
    return entry.first.starts_with("UV_") && entry.first.find("INDEX") != std::string::npos;
  });
  EXPECT_THAT(culprits_in(bisect("second==1.0", "second==3.0")), ElementsAre("second 1.0 -> 2.0"));
}

TEST_F(Bisect, TwoAtOnceShareTheCacheAndTheStore) {
  write_job("leaky");
  const auto run = [&] { return culprits_in(bisect("leaky==1.0", "leaky==1.13")); };
  auto other = std::async(std::launch::async, run);
  EXPECT_THAT(run(), ElementsAre("leaky 1.8 -> 1.10"));
  EXPECT_THAT(other.get(), ElementsAre("leaky 1.8 -> 1.10"));
  EXPECT_EQ(answer({"report"}, 0)["results"].size(), 2);
}

}  // namespace
}  // namespace membisect
