#include "bisect/search/search.hpp"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <algorithm>

namespace membisect {
namespace {

using testing::ElementsAre;

int release(const Point& point, const std::string& factor) { return std::stoi(point.at(factor)); }

/// Factors whose releases are numbered from 0 at the good environment, and a rule for what each point shows.
struct World {
  std::map<std::string, int> last_release;
  std::function<Result(const Point&)> result_at;
  std::function<Point(const Request&)> install = [](const Request& request) { return request.target; };
  std::set<std::string> dependencies;
  std::set<std::string> unused;
  std::vector<Answer> history;
  std::vector<Point> machines;
  std::function<Bytes(const Point&)> bytes_at = [](const Point&) { return 0; };
  std::function<bool(const Request&)> is_ready;
  std::string hint;

  Conclusion search() {
    SearchSpace space{{{}, Result::good}, {{}, Result::bad}, {}, {}, unused};
    for (const auto& [factor, last] : last_release) {
      space.good.point[factor] = "0";
      space.bad.point[factor] = std::to_string(last);
      if (!dependencies.contains(factor)) space.leading.push_back(factor);
    }
    std::ranges::stable_partition(space.leading,
                                  [](const std::string& factor) { return factor != "python"; });
    space.values_between = [](const std::string&, const std::string& from, const std::string& to) {
      std::vector<std::string> values;
      for (int value = std::stoi(from) + 1; value < std::stoi(to); ++value)
        values.push_back(std::to_string(value));
      return values;
    };
    space.machines = machines;
    space.is_ready = is_ready;
    space.hint = hint;
    space.bad.bytes = bytes_at(space.bad.point);
    while (history.size() < 2000) {
      const auto step = membisect::advance(space, history);
      if (const auto* conclusion = std::get_if<Conclusion>(&step)) return *conclusion;
      const Question& question = std::get<NextTrial>(step).question;
      const Point point = install(question.request);
      history.push_back({question, {point, result_at(point), bytes_at(point)}});
    }
    throw std::logic_error("the search does not end");
  }
};

Result bad_if(bool is_bad) { return is_bad ? Result::bad : Result::good; }

/// Adds factors to the world, and returns the first bad release of some of them.
std::map<std::string, int> populate(World& world, int culprits) {
  const auto between = [](int low, int high) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
  };
  const int factors = between(culprits, 12);
  for (int index = 0; index < factors; ++index)
    world.last_release["f" + std::to_string(index)] = between(1, 40);
  std::map<std::string, int> first_bad;
  while (std::ssize(first_bad) < culprits) {
    const std::string factor = "f" + std::to_string(between(0, factors - 1));
    first_bad[factor] = between(1, world.last_release[factor]);
  }
  return first_bad;
}

RC_GTEST_PROP(Search, FindsEveryCulpritAloneOrTogetherAndClearsTheRest, (bool together)) {
  World world;
  const auto first_bad = populate(world, *rc::gen::inRange(1, 4));
  world.result_at = [&](const Point& point) {
    const auto present = std::ranges::count_if(
        first_bad, [&](const auto& entry) { return release(point, entry.first) >= entry.second; });
    return bad_if(present >= (together ? std::ssize(first_bad) : 1));
  };
  const Conclusion conclusion = world.search();
  std::map<std::string, int> found;
  std::set<int> groups;
  for (const Culprit& culprit : conclusion.culprits) {
    found[culprit.factor] = std::stoi(culprit.bad);
    groups.insert(culprit.group);
    RC_ASSERT(std::stoi(culprit.good) + 1 == std::stoi(culprit.bad));
  }
  RC_ASSERT(found == first_bad);
  RC_ASSERT(groups.size() == (together ? 1 : first_bad.size()));
  RC_ASSERT(conclusion.cleared.size() == world.last_release.size() - first_bad.size());
}

RC_GTEST_PROP(Search, NeverBlamesTheInnocentWhateverCannotBeTested, (unsigned seed)) {
  World world;
  const auto [factor, first_bad] = *populate(world, 1).begin();
  world.result_at = [&, &guilty = factor, first = first_bad](const Point& point) {
    std::string text = std::to_string(seed);
    for (const auto& [name, value] : point) text += value + ",";
    return std::hash<std::string>{}(text) % 3 == 0 ? Result::skipped
                                                   : bad_if(release(point, guilty) >= first);
  };
  const Conclusion conclusion = world.search();
  RC_ASSERT(std::ranges::count(conclusion.cleared, factor) == 0);
  for (const Culprit& culprit : conclusion.culprits) {
    RC_ASSERT(culprit.factor == factor);
    RC_ASSERT(std::stoi(culprit.good) < first_bad);
    RC_ASSERT(std::stoi(culprit.bad) >= first_bad);
    RC_ASSERT(std::ssize(culprit.skipped) == std::stoi(culprit.bad) - std::stoi(culprit.good) - 1);
  }
}

RC_GTEST_PROP(Search, OneWrongTrialNeverGivesAWrongCulprit, ()) {
  World world;
  const auto [factor, first_bad] = *populate(world, 1).begin();
  const auto wrong_trial = *rc::gen::inRange<std::size_t>(0, 14);
  world.result_at = [&, &guilty = factor, first = first_bad](const Point& point) {
    return bad_if((release(point, guilty) >= first) != (world.history.size() == wrong_trial));
  };
  for (const Culprit& culprit : world.search().culprits) {
    RC_ASSERT(culprit.factor == factor);
    RC_ASSERT(std::stoi(culprit.bad) == first_bad);
  }
}

TEST(Search, HalvesTheReleasesAndEndsWithFreshTrials) {
  World world{{{"numpy", 64}}, [](const Point& point) { return bad_if(release(point, "numpy") >= 21); }};
  EXPECT_EQ(world.search().culprits.at(0).bad, "21");
  EXPECT_EQ(world.history.size(), 6 + 2);
  EXPECT_EQ(
      std::ranges::count_if(world.history, [](const Answer& answer) { return answer.question.confirming; }),
      2);
}

TEST(Search, APartialFixIsASecondBoundaryAndCreepIsNone) {
  World world{{{"a", 9}, {"b", 40}}, [](const Point& point) { return bad_if(release(point, "b") >= 7); }};
  world.bytes_at = [](const Point& point) {
    return release(point, "b") >= 30 ? 100 : release(point, "b") >= 7 ? 45 : 0;
  };
  const auto boundary = [](const char* bad, Bytes bytes) {
    return testing::AllOf(testing::Field(&Culprit::bad, bad), testing::Field(&Culprit::bytes, bytes));
  };
  EXPECT_THAT(world.search().culprits, ElementsAre(boundary("7", 45), boundary("30", 55)));
  world.history.clear();
  world.bytes_at = [](const Point& point) {
    return release(point, "b") >= 7 ? 31 + 2 * release(point, "b") : 0;
  };
  EXPECT_THAT(world.search().culprits, ElementsAre(boundary("7", 45)));
}

TEST(Search, OneTrialRulesOutAllThatWasNeverLoaded) {
  World world{{}, [](const Point& point) { return bad_if(release(point, "f50") == 1); }};
  for (int index = 0; index < 100; ++index) {
    world.last_release["f" + std::to_string(index)] = 1;
    if (index / 2 != 25) world.unused.insert("f" + std::to_string(index));
  }
  EXPECT_EQ(world.search().cleared.size(), 99);
  EXPECT_EQ(world.history.size(), 1 + 1 + 2);
  world.history.clear();
  world.result_at = [](const Point& point) { return bad_if(release(point, "f7") == 1); };
  EXPECT_EQ(world.search().culprits.at(0).factor, "f7");
}

TEST(Search, ABuiltReleaseNearTheMiddleGoesFirst) {
  World world{{{"numpy", 64}}, [](const Point& point) { return bad_if(release(point, "numpy") >= 21); }};
  world.is_ready = [&](const Request& request) {
    // More become ready on the way, which must not change the trials that have been run.
    return release(request.target, "numpy") == 25 || release(request.target, "numpy") == 3 ||
           world.history.size() > 1;
  };
  EXPECT_EQ(world.search().culprits.at(0).bad, "21");
  EXPECT_EQ(world.history.at(0).observation.point.at("numpy"), "25");
  EXPECT_LE(world.history.size(), 6 + 3);
}

TEST(Search, ReleasesThatNoOnePythonHasAreCrossedWithAControl) {
  for (const std::string guilty : {"torch", "python"}) {
    World world{{{"torch", 20}, {"python", 1}}};
    world.result_at = [&](const Point& point) {
      const bool installs =
          release(point, "python") == 0 ? release(point, "torch") <= 10 : release(point, "torch") >= 8;
      return installs ? bad_if(release(point, guilty) >= (guilty == "torch" ? 15 : 1)) : Result::skipped;
    };
    const Conclusion conclusion = world.search();
    EXPECT_THAT(conclusion.culprits, ElementsAre(testing::Field(&Culprit::factor, guilty)));
    EXPECT_THAT(conclusion.culprits.at(0).skipped, testing::IsEmpty());
  }
}

TEST(Search, OneWrongTrialIsOutvoted) {
  for (std::size_t wrong = 0; wrong < 8; ++wrong) {
    World world{{{"numpy", 64}}};
    world.result_at = [&](const Point& point) {
      return bad_if((release(point, "numpy") >= 21) != (world.history.size() == wrong));
    };
    EXPECT_THAT(world.search().culprits, ElementsAre(testing::Field(&Culprit::bad, "21"))) << wrong;
  }
}

/// Runners with those pairs of GPU and driver, where one factor is at fault from its last value on.
World on_machines(const std::vector<std::array<int, 2>>& pairs, const std::string& guilty) {
  World world{{{"gpu", 1}, {"driver", 2}, {"numpy", 3}}};
  for (const auto& [gpu, driver] : pairs)
    world.machines.push_back({{"gpu", std::to_string(gpu)}, {"driver", std::to_string(driver)}});
  world.result_at = [guilty, last = world.last_release.at(guilty),
                     machines = world.machines](const Point& point) {
    const Point machine{{"gpu", point.at("gpu")}, {"driver", point.at("driver")}};
    return std::ranges::count(machines, machine) == 0 ? Result::skipped
                                                      : bad_if(release(point, guilty) == last);
  };
  return world;
}

TEST(Search, TwoHostsConfoundGpuAndDriverAndAThirdSeparatesThem) {
  for (const std::string guilty : {"gpu", "driver"}) {
    const Conclusion two = on_machines({{0, 0}, {1, 2}}, guilty).search();
    EXPECT_EQ(two.outcome, Outcome::confounded);
    EXPECT_THAT(two.culprits, testing::IsEmpty());
    EXPECT_THAT(two.cleared, ElementsAre("numpy"));
    EXPECT_THAT(two.reason, testing::HasSubstr("a run with driver=2,gpu=0 or with driver=0,gpu=1"));
    for (const std::array<int, 2> third : {std::array{0, 2}, std::array{1, 0}}) {
      const Conclusion three = on_machines({{0, 0}, {1, 2}, third}, guilty).search();
      EXPECT_EQ(three.outcome, Outcome::found);
      EXPECT_THAT(three.culprits, ElementsAre(testing::Field(&Culprit::factor, guilty)));
    }
  }
  const Conclusion between = on_machines({{0, 0}, {1, 2}, {1, 1}}, "driver").search();
  EXPECT_THAT(between.culprits, ElementsAre(testing::Field(&Culprit::good, "1")));
  EXPECT_EQ(on_machines({{0, 0}, {1, 2}, {1, 1}}, "gpu").search().outcome, Outcome::confounded);
}

/// torch and a package that pins it: whichever is required takes the other along.
World tied_to_torch(const std::string& other) {
  World world{{{"torch", 8}, {other, 8}},
              [](const Point& point) { return bad_if(release(point, "torch") >= 3); }};
  world.install = [other](const Request& request) {
    const std::string value = request.target.at(request.required.contains(other) ? other : "torch");
    return Point{{"torch", value}, {other, value}};
  };
  return world;
}

TEST(Search, ADependencyMovesWithTheCulprit) {
  World world = tied_to_torch("triton");
  world.dependencies = {"triton"};
  const Culprit culprit = world.search().culprits.at(0);
  EXPECT_EQ(culprit.factor, "torch");
  EXPECT_THAT(culprit.moved_with, ElementsAre("triton"));
}

TEST(Search, TiedPackagesAreConfoundedUnlessOneIsNeverLoaded) {
  const Conclusion conclusion = tied_to_torch("torchvision").search();
  EXPECT_EQ(conclusion.outcome, Outcome::confounded);
  EXPECT_TRUE(conclusion.culprits.empty());
  EXPECT_EQ(conclusion.suspects.at(0).bad, "3");
  World world = tied_to_torch("torchvision");
  world.unused = {"torchvision"};
  EXPECT_EQ(world.search().culprits.at(0).factor, "torch");
}

TEST(Search, AHintSavesTrialsAndAWrongOneCostsOne) {
  const auto trials_with = [](const std::string& hint) {
    World world{.result_at = [](const Point& point) { return bad_if(release(point, "f21") > 0); },
                .hint = hint};
    for (int index = 10; index < 42; ++index) world.last_release["f" + std::to_string(index)] = 1;
    const Conclusion conclusion = world.search();
    EXPECT_EQ(conclusion.culprits.size(), 1);
    EXPECT_EQ(conclusion.culprits.at(0).factor, "f21");
    return std::ssize(world.history);
  };
  EXPECT_LE(trials_with("f21"), trials_with("") - 4);
  EXPECT_LE(trials_with("f30"), trials_with("") + 1);
}

}  // namespace
}  // namespace membisect
