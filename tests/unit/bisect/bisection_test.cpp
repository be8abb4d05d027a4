// The whole bisect, over environments and trials that are made up.

#include "bisect/driver/bisection.hpp"

#include <gmock/gmock.h>

#include "tests/support/made_series.hpp"

namespace membisect {
namespace {

using Releases = std::map<std::string, int>;
using Program = std::function<Trial(const Releases&)>;

/// The packages `a` and `b`, each with the releases 1 to 9.
class FakeIndex : public EnvironmentSource {
 public:
  std::vector<ResolvedEnv> resolve_endpoints(std::vector<EnvSpec> /*specs*/, GpuChoice /*choice*/) override {
    return {resolve({{{"a", "1"}, {"b", "1"}}}).value(), resolve({{{"a", bad_release}, {"b", "9"}}}).value()};
  }

  Expected<ResolvedEnv> resolve(const Request& request) override {
    ResolvedEnv environment{.python_version = "3.12.1"};
    for (const std::string& name : roots()) environment.pip[name].version = request.target.at(name);
    if (const auto other = replaced.find(request.target.at("a")); other != replaced.end())
      environment.pip["a"].version = other->second;
    if (uninstallable.contains(request.target.at("a"))) return failed("it has no wheel");
    return environment;
  }

  std::vector<std::string> values_between(const std::string& /*factor*/, const std::string& from,
                                          const std::string& to) override {
    std::vector<std::string> values;
    const int last = std::min(10, std::stoi(to));
    const int direction = std::stoi(from) < last ? 1 : -1;
    for (int release = std::stoi(from) + direction; direction * (last - release) > 0; release += direction)
      values.push_back(std::to_string(release));
    return values;
  }

  [[nodiscard]] std::set<std::string> roots() const override { return {"a", "b"}; }
  const Workload& workload_at(const ResolvedEnv& /*environment*/) override { return workload_; }

  std::string bad_release = "9";                // of `a`
  std::set<std::string> uninstallable;          // releases of `a`
  std::map<std::string, std::string> replaced;  // releases of `a`, and what resolves in their place

 private:
  Workload workload_;
};

class FakeRunner : public TrialRunner {
 public:
  std::vector<Expected<TrialResult>> run_all(const std::vector<TrialRequest>& requests) override {
    std::vector<Expected<TrialResult>> results;
    for (const TrialRequest& request : requests) {
      Releases releases;
      for (const auto& [name, package] : request.environment.pip) releases[name] = std::stoi(package.version);
      results.emplace_back(TrialResult{program(releases)});
      seen.push_back(request);
    }
    return results;
  }

  [[nodiscard]] std::string changed_input() const override { return changed; }
  [[nodiscard]] Room room_for(const TrialRequest& /*request*/) override { return room; }

  Room room;
  Program program;
  std::string changed;
  std::vector<TrialRequest> seen;
};

class WholeBisect : public testing::Test, public Progress {
 protected:
  void activity(const std::string& /*text*/) override {}
  void note(const std::string& /*text*/) override {}

  Conclusion conclusion_for(Program program) {
    runner.program = std::move(program);
    return bisect(options, index, runner, *this).conclusion;
  }

  static std::vector<std::string> boundaries_in(const Conclusion& conclusion) {
    std::vector<std::string> boundaries;
    boundaries.reserve(conclusion.culprits.size());
    for (const Culprit& one : conclusion.culprits)
      boundaries.push_back(one.factor + " " + one.good + " " + one.bad);
    std::ranges::sort(boundaries);
    return boundaries;
  }

  static Trial leaks_from_a5(const Releases& has) { return leaking(has.at("a") >= 5 ? mib : 0); }

  BisectOptions options{.diagnose = false};
  FakeIndex index;
  FakeRunner runner;
};

TEST_F(WholeBisect, NamesTheReleaseAndClearsTheOtherPackage) {
  const Conclusion conclusion = conclusion_for(leaks_from_a5);
  EXPECT_EQ(conclusion.outcome, Outcome::found);
  EXPECT_THAT(boundaries_in(conclusion), testing::ElementsAre("a 4 5"));
  EXPECT_THAT(conclusion.cleared, testing::ElementsAre("b"));
}

TEST_F(WholeBisect, FindsTheFirstCuredReleaseAndTriesEachCureOnTheBadEnvironment) {
  index.bad_release = "5";
  index.uninstallable = {"7"};
  runner.program = [](const Releases& has) { return leaking(has.at("a") >= 4 && has.at("a") < 8 ? mib : 0); };
  const BisectResult result = bisect(options, index, runner, *this);
  EXPECT_EQ(result.conclusion.culprits.at(0).first_cured, "8");
  ASSERT_EQ(result.cures.size(), 2);
  EXPECT_EQ(result.cures[0].change, "a==8");
  EXPECT_EQ(result.cures[1].change, "a==3");
  EXPECT_TRUE(result.cures[0].works && result.cures[1].works);
  options.search.tries_cures = false;
  EXPECT_THAT(bisect(options, index, runner, *this).cures, testing::IsEmpty());
}

TEST_F(WholeBisect, AFaultThatComesBackDoesNotHideItsFirstCure) {
  index.bad_release = "2";
  const Conclusion conclusion = conclusion_for([](const Releases& has) {
    return leaking(has.at("a") == 2 || (has.at("a") >= 5 && has.at("a") < 9) ? mib : 0);
  });
  EXPECT_EQ(conclusion.culprits.at(0).first_cured, "3");
}

TEST_F(WholeBisect, KeepsItsCulpritWhenALaterReleaseFillsTheDisk) {
  index.bad_release = "6";
  const Conclusion conclusion = conclusion_for([](const Releases& has) {
    if (has.at("a") > 6) throw Failure("the disk is full");
    return leaks_from_a5(has);
  });
  EXPECT_THAT(boundaries_in(conclusion), testing::ElementsAre("a 4 5"));
  EXPECT_THAT(conclusion.reason, testing::HasSubstr("the disk is full"));
}

TEST_F(WholeBisect, FindsASmallLeakBesideALargeOne) {
  const Conclusion conclusion = conclusion_for([](const Releases& has) {
    return leaking((has.at("a") >= 5 ? mib : 0) + (has.at("b") >= 8 ? 30 * kib : 0));
  });
  EXPECT_THAT(boundaries_in(conclusion), testing::ElementsAre("a 4 5", "b 7 8"));
}

TEST_F(WholeBisect, StepsAroundAReleaseThatDoesNotInstall) {
  index.uninstallable = {"5"};
  EXPECT_THAT(boundaries_in(conclusion_for(leaks_from_a5)), testing::ElementsAre("a 4 6"));
}

TEST_F(WholeBisect, RunsOnceWhatTwoRequestsOfARoundResolveTo) {
  runner.room = {.trials = 8, .is_granted = true};
  index.replaced = {{"7", "5"}};
  EXPECT_THAT(boundaries_in(conclusion_for(leaks_from_a5)), testing::ElementsAre("a 4 5"));
  const auto is_search_of_a5 = [](const TrialRequest& request) {
    return request.environment.pip.at("a").version == "5" && request.reuse == Reuse::always;
  };
  EXPECT_EQ(std::ranges::count_if(runner.seen, is_search_of_a5), 1);
}

TEST_F(WholeBisect, DoesNotRunAReleaseAgainThatEndsEarly) {
  const Conclusion conclusion = conclusion_for([](const Releases& has) {
    return keeping_shared(has.at("a") > 5 ? 24 * mib : 0, has.at("a") == 5 ? 4 : 32);
  });
  EXPECT_THAT(boundaries_in(conclusion), testing::ElementsAre("a 4 6"));
  const auto is_repeat_of_a5 = [](const TrialRequest& request) {
    return request.environment.pip.at("a").version == "5" && request.reuse == Reuse::never;
  };
  EXPECT_EQ(std::ranges::count_if(runner.seen, is_repeat_of_a5), 0);
}

TEST_F(WholeBisect, RunsAReleaseAgainThatWasReadTooSeldom) {
  int runs_of_a5 = 0;
  const Conclusion conclusion = conclusion_for([&](const Releases& has) {
    const bool is_read_seldom = has.at("a") == 5 && ++runs_of_a5 == 1;
    return keeping_shared(has.at("a") >= 5 ? 24 * mib : 0, 32, is_read_seldom ? 8 : 1);
  });
  EXPECT_THAT(boundaries_in(conclusion), testing::ElementsAre("a 4 5"));
}

TEST_F(WholeBisect, BlamesNoPackageWhereTheEndpointsDoNotCallForIt) {
  EXPECT_EQ(conclusion_for([](auto&) { return leaking(0); }).outcome, Outcome::no_difference);
  EXPECT_EQ(conclusion_for([](auto&) { return leaking(mib); }).outcome, Outcome::workload);
  EXPECT_EQ(conclusion_for([](auto& has) { return leaking(has.at("a") < 5 ? mib : 0); }).outcome,
            Outcome::reversed);
  EXPECT_EQ(conclusion_for([](auto&) { return Trial{.ending = Ending::crash}; }).outcome,
            Outcome::inconclusive);
}

TEST_F(WholeBisect, NamesNothingAfterAnInputHasChanged) {
  runner.changed = "data.csv";
  const Conclusion conclusion = conclusion_for(leaks_from_a5);
  EXPECT_EQ(conclusion.outcome, Outcome::inconclusive);
  EXPECT_THAT(conclusion.culprits, testing::IsEmpty());
}

TEST_F(WholeBisect, KeepsTheMemoryLimitWhenItWatchesForLonger) {
  options.trial_spec.memory = 150 * mib;
  conclusion_for([this](auto&) {
    Trial trial = leaking(mib);
    if (runner.seen.size() < 2) trial.ending = Ending::settled;
    return trial;
  });
  ASSERT_GT(runner.seen.size(), 2);
  EXPECT_EQ(runner.seen[2].trial_spec.duration, longest_watch);
  for (const TrialRequest& request : runner.seen) EXPECT_EQ(request.trial_spec.memory, 150 * mib);
}

}  // namespace
}  // namespace membisect
