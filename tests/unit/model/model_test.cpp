#include <gmock/gmock.h>

#include "model/environment.hpp"
#include "model/text.hpp"
#include "model/units.hpp"
#include "model/version.hpp"

namespace membisect {
namespace {

using testing::ElementsAre;

TEST(Version, IsOrderedAsPep440Says) {
  const std::vector<std::string> rising{
      "0.9",     "1.0.dev1",  "1.0a1.dev1", "1.0a1",          "1.0b2",     "1.0b2.post1", "1.0rc1", "1.0",
      "1.0+abc", "1.0+abc.5", "1.0+5",      "1.0.post1.dev1", "1.0.post1", "1.2",         "1.10",   "1!0.1"};
  for (std::size_t at = 1; at < rising.size(); ++at) {
    EXPECT_LT(Version::parse(rising[at - 1]).value(), Version::parse(rising[at]).value()) << rising[at];
  }
}

TEST(Version, SpellingsOfOneVersionAreEqual) {
  for (const auto& [a, b] :
       {std::pair("2.3", "2.3.0"), {"v1.0", "1.0"}, {"1.0-RC-1", "1.0c1"}, {"1.0-1", "1.0.post1"}}) {
    EXPECT_EQ(Version::parse(a).value(), Version::parse(b).value()) << a;
  }
}

TEST(Version, RejectsWhatIsNone) {
  for (const char* text : {"", "latest", "1..2", "1.0+", "1.0 beta", "-1", "1.x", "99999999999999999999"}) {
    EXPECT_FALSE(Version::parse(text)) << text;
  }
}

TEST(Version, ReleasesBetweenAreFinalAndRunInEitherDirection) {
  const std::vector<std::string> listed{"1.10", "1.2", "1.9",     "1.10rc1", "1.11.dev0",
                                        "2.0",  "1.0", "1.9+cpu", "junk"};
  EXPECT_THAT(releases_between(listed, "1.0", "2.0"), ElementsAre("1.2", "1.9", "1.10"));
  EXPECT_THAT(releases_between(listed, "2.0", "1.2"), ElementsAre("1.10", "1.9"));
  EXPECT_THAT(releases_between(listed, "1.0+cpu", "2.0+cpu"), ElementsAre("1.9+cpu"));
}

TEST(Units, SizesAndDurations) {
  EXPECT_EQ(parse_size("512MiB"), 512 * mib);
  EXPECT_EQ(parse_size("4G"), 4096 * mib);
  EXPECT_EQ(parse_size("1.5 kB"), 1500);
  EXPECT_EQ(parse_duration("10m"), 600);
  for (const char* text : {"", "-1", "3 apples", "nan", "inf", "1e30"})
    EXPECT_FALSE(parse_size(text)) << text;
  EXPECT_EQ(format_size(160'048), "156.3 KiB");
  EXPECT_EQ(format_duration(130), "2 min 10 s");
}

TEST(Text, SuggestsCountsAndQuotes) {
  EXPECT_EQ(suggest("pyhton", {"gpu", "python"}), "did you mean 'python'?");
  EXPECT_EQ(suggest("colour", {"gpu", "python"}), "use one of: gpu, python");
  EXPECT_EQ(counted(1'234'567, "step"), "1,234,567 steps");
  EXPECT_EQ(shell_quoted({"python", "it's $HOME", ""}), R"(python 'it'\''s $HOME' '')");
}

TEST(Point, HasOneFactorForEachSpellingOfAPackage) {
  EXPECT_EQ(package_factor("Typing__Extensions"), "typing-extensions");
  const ResolvedEnv environment{.python_version = "3.12.1",
                                .conda = {{"pytorch", "2.5.1"}, {"numpy", "2.0"}},
                                .pip = {{"numpy", {"2.1"}}},
                                .env = {{"A", ""}}};
  EXPECT_EQ(point_of(environment),
            (Point{{"python", "3.12.1"}, {"torch", "conda:2.5.1"}, {"numpy", "2.1"}, {"env.A", "="}}));
}

}  // namespace
}  // namespace membisect
