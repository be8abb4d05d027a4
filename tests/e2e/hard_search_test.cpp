#include <fmt/format.h>

#include "tests/support/real_releases.hpp"

namespace membisect {
namespace {

class HardSearch : public Sandbox {
 protected:
  [[nodiscard]] Json search(const std::string& good, const std::string& bad, Words options) const {
    options.insert(options.end(), {"--good", good, "--bad", bad, "--no-diagnose", "--", "python", "job.py"});
    return answer(options, 0);
  }

  /// Its steps take long enough for an opening to be worth it.
  [[nodiscard]] Output search_paced_job(const std::string& bad) const {
    write("job.py", R"(import time, leaky, second
for step in range(1000):
    leaky.step()
    if step > 800:
        second.step()
    time.sleep(0.004)
)");
    return membisect({"--json", "--no-diagnose", "--no-newest", "--good", "leaky==1.8,second==1.0", "--bad",
                      bad, "--", "python", "job.py"});
  }

  void git(Words words) const {
    words.insert(words.begin(),
                 {"/usr/bin/git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"});
    const Output output = run_captured({words, variables, folder / "the source"});
    EXPECT_TRUE(output.status.succeeded()) << output.errors;
  }

  /// A history of `second`, which builds itself without any other package.
  void make_repository(int commits, int guilty) const {
    write("the source/pyproject.toml",
          "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n");
    write("the source/backend.py", R"(import zipfile
def build_wheel(folder, *_, **__):
    with zipfile.ZipFile(folder + "/second-2.0.dev0-py3-none-any.whl", "w") as wheel:
        wheel.write("second.py")
        wheel.writestr("second-2.0.dev0.dist-info/METADATA", "Metadata-Version: 2.1\nName: second\nVersion: 2.0.dev0\n")
        wheel.writestr("second-2.0.dev0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("second-2.0.dev0.dist-info/RECORD", "")
    return "second-2.0.dev0-py3-none-any.whl"
)");
    git({"init", "--quiet"});
    for (int commit = 0; commit < commits; ++commit) {
      write("the source/second.py", fmt::format("kept = []  # {}\ndef step():\n    {}(bytearray(50_000))\n",
                                                commit, commit >= guilty ? "kept.append" : "len"));
      git({"add", "."});
      git({"commit", "--quiet", "--message", fmt::format("Change {}", commit)});
      if (commit == 0) git({"tag", "v1.0"});
    }
  }
};

TEST_F(HardSearch, AHalfCureAndTheFullOneAreBothBoundaries) {
  write_job("halved");
  const Json result = search("halved==1.7", "halved==1.0", {});
  EXPECT_THAT(culprits_in(result), ElementsAre("halved 1.6 -> 1.5", "halved 1.3 -> 1.2"));
  EXPECT_NEAR(result["culprits"][0]["bytes"].get<double>() / result["culprits"][1]["bytes"].get<double>(), 1,
              0.05);
}

TEST_F(HardSearch, ASmallGapIsFollowedUnlessAPeakGapIsLarger) {
  write("job.py", R"(import os
for _ in range(50):
    batch = bytearray(int(os.environ["MIB"]) << 20)
    del batch
)");
  const std::string good = "calm==1.0,env.MIB=20";
  const std::string bad = "calm==1.0,env.MIB=23";
  EXPECT_EQ(bisect(good, bad)["culprits"][0]["factor"], "env.MIB");
  EXPECT_EQ(search(good, bad, {"--peak-gap", "8M"})["outcome"], "no-difference");
  EXPECT_EQ(search(good, bad, {"--metric", "host.heap", "--peak-gap", "1M"})["culprits"][0]["factor"],
            "env.MIB");
}

TEST_F(HardSearch, AScanFindsTheBadStretchBetweenTwoGoodEnds) {
  write_job("leaky");
  const Json result = search("leaky==1.7", "leaky==2.0", {"--scan"});
  EXPECT_THAT(culprits_in(result), ElementsAre("leaky 1.8 -> 1.10"));
  EXPECT_EQ(result["culprits"][0]["newest"], Json({{"version", "2.0"}, {"cured", true}}));
  EXPECT_THAT(membisect({"report", "1"}).out, HasSubstr("leaky 1.7 to 1.8 good; 1.10 to 1.13 bad; 2.0 good"));
}

TEST_F(HardSearch, CommitsLeadFromTheReleaseToTheChangeOrSayWhyNot) {
  write_job("second");
  make_repository(6, 4);
  write("membisect.toml", "[repositories]\nSecond = 'the source'\n");
  Json culprit = search("second==1.0", "second==2.0", {"--commits"})["culprits"][0];
  EXPECT_THAT(culprit["why_no_commit"].get<std::string>(), HasSubstr("has no tag such as v2.0"));
  EXPECT_EQ(culprit["newest"], Json({{"version", "3.0"}, {"cured", false}}));
  git({"tag", "2.0"});
  culprit = search("second==1.0", "second==2.0", {"--commits"})["culprits"][0];
  EXPECT_EQ(culprit["commit_subject"], "Change 4") << culprit.dump(1);
  EXPECT_EQ(culprit["commit"].get<std::string>().size(), 40);
}

TEST_F(HardSearch, ADryRunPredictsTheTrialsAndExplainTellsOfEach) {
  write_job("calm, leaky");
  const Json plan = search("leaky==1.0,calm==1.0", "leaky==1.13,calm==2.0", {"--dry-run"});
  EXPECT_EQ(plan["factors"][1]["releases_between"], 11);
  EXPECT_GT(plan["download_bytes"]["ends"], 0);
  EXPECT_FALSE(fs::exists(outside / "the cache/envs"));
  const Output output = membisect({"--json", "--explain", "--no-diagnose", "--good", "leaky==1.0,calm==1.0",
                                   "--bad", "leaky==1.13,calm==2.0", "--", "python", "job.py"});
  EXPECT_THAT(output.errors, HasSubstr("open: 11 releases of leaky, between 1.0 and 1.13"));
  Words reasons;
  for (const Json& trial : Json::parse(output.out).at("evidence").get<std::vector<Json>>()) {
    const std::string why = trial["why"].is_string() ? trial["why"] : "";
    if (why != "shows whether the difference repeats" && why != "a fault may not show in every run")
      reasons.push_back(why);
  }
  EXPECT_NEAR(std::ssize(reasons), plan["expected_trials"].get<int>(), 3) << output.errors;
  EXPECT_EQ(reasons.at(2), "gives the good side the other's calm");
}

TEST_F(HardSearch, TrialsStopOnceTheOpeningSettlesThem) {
  const Output output = search_paced_job("leaky==1.11,second==1.0");
  EXPECT_THAT(output.errors, HasSubstr("the first 64 steps show it"));
  EXPECT_THAT(output.errors, Not(HasSubstr("searching again")));
  const Json result = Json::parse(output.out);
  EXPECT_THAT(culprits_in(result), ElementsAre("leaky 1.8 -> 1.10"));
  EXPECT_NEAR(result["culprits"][0]["bytes"].get<double>(), 50e6, 5e6);
}

using FullOpening = HardSearch;

TEST_F(FullOpening, DoesNotSkipAReleaseThatOnlyAWholeTrialCanJudge) {
  write("job.py", "import time, warming\nfor _ in range(1000):\n    warming.step()\n    time.sleep(0.004)\n");
  const Output output = membisect({"--json", "--no-diagnose", "--no-newest", "--no-reduce", "--good",
                                   "warming==1.0", "--bad", "warming==1.2", "--", "python", "job.py"});
  EXPECT_THAT(output.errors, HasSubstr("levelling off, which is like neither environment"));
  EXPECT_THAT(culprits_in(Json::parse(output.out)), ElementsAre("warming 1.1 -> 1.2"));
}

TEST_F(FullOpening, DoesNotClearALeakThatBeginsAfterIt) {
  const Output output = search_paced_job("leaky==1.10,second==2.0");
  EXPECT_THAT(output.errors, HasSubstr("searching again with whole ones"));
  EXPECT_THAT(culprits_in(Json::parse(output.out)), ElementsAre("leaky 1.8 -> 1.10", "second 1.0 -> 2.0"));
}

TEST_F(HardSearch, ANewEnvironmentBorrowsTheBytecodeOfPackagesThatDidNotChange) {
  write_job("calm, second");
  for (const char* environment : {"calm==1.0,second==1.0", "calm==1.0,second==2.0"})
    std::ignore = membisect({"run", environment, "--no-diagnose", "--", "python", "job.py"});
  std::map<std::string, std::vector<std::uintmax_t>> links;
  for (const auto& entry : fs::recursive_directory_iterator(outside / "the cache/envs")) {
    if (entry.path().extension() == ".pyc")
      links[entry.path().stem().stem()].push_back(entry.hard_link_count());
  }
  EXPECT_THAT(links["calm"], ElementsAre(2, 2));
  EXPECT_THAT(links["second"], ElementsAre(1, 1));
}

using FullHardSearch = FullTorch;

TEST_F(FullHardSearch, TheLeaksOfNumpyAndAccelerateAreBothFound) {
  take_job("regressions/sampled_shards.py");
  const std::string base = torch("2.5.1");
  EXPECT_THAT(culprits_in(bisect(base + ",numpy==2.2.6,accelerate==0.15.0",
                                 base + ",numpy==2.3.1,accelerate==0.19.0")),
              testing::UnorderedElementsAre("numpy 2.2.6 -> 2.3.0", "accelerate 0.16.0 -> 0.17.0"));
}

TEST_F(FullHardSearch, TransformersWasCuredInTwoSteps) {
  take_job("regressions/long_context.py");
  const std::string base = torch("2.1.2") + ",numpy==1.26.4,transformers==";
  EXPECT_THAT(culprits_in(bisect(base + "4.39.0", base + "4.38.0")),
              ElementsAre("transformers 4.39.0 -> 4.38.2", "transformers 4.38.2 -> 4.38.1"));
}

}  // namespace
}  // namespace membisect
