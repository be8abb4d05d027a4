#include <gmock/gmock.h>

#include "harness/util/process.hpp"
#include "harness/util/scratch.hpp"
#include "tests/fuzz/snapshot_exercise.hpp"

namespace membisect {
namespace {

std::string made_pickle() {
  const Scratch scratch(fs::temp_directory_path() / "membisect-pickle");
  run_captured(
      {{TEST_PYTHON, SOURCE_DIR "/tests/e2e/snapshot/made_snapshot.py", scratch.path() / "file", "3", "2"}});
  return read_file(scratch.path() / "file");
}

std::string pickle_refusal(const std::string& bytes) {
  try {
    snapshot::exercise(bytes);
    return "";
  } catch (const snapshot::Refused& refused) {
    return refused.what();
  }
}

TEST(Pickle, IsCutShortAtEveryByte) {
  const std::string whole = made_pickle();
  ASSERT_EQ(pickle_refusal(whole), "");
  for (std::size_t size = 0; size < whole.size(); ++size)
    ASSERT_THAT(pickle_refusal(whole.substr(0, size)), testing::StartsWith("is cut short")) << size;
}

TEST(Pickle, DamageAtAnyByteIsRefusedOrGivesAReplayThatIsWellFormed) {
  const std::string whole = made_pickle();
  std::size_t refused = 0;
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at] = static_cast<char>(damaged[at] ^ 1 << at % 8);
    refused += pickle_refusal(damaged).empty() ? 0 : 1;
  }
  EXPECT_GT(refused, whole.size() / 4);
}

TEST(Pickle, RefusesDeepNestingOfEveryKind) {
  for (const std::string& body : {std::string(100, '('), std::string(100, ']') + std::string(99, 'a'),
                                  "N" + std::string(100, '\x85'), std::string(2'000'000, 'N')})
    EXPECT_THAT(pickle_refusal("\x80\x04" + body + "."), testing::StartsWith("nests more than 64 deep"));
}

TEST(Pickle, ValuesMayLieAcrossThePiecesThatAreRead) {
  const std::string text(70'000, 'x');
  std::string bytes = std::string("\x80\x04](X\x70\x11\x01") + '\0' + text + "\x94";
  for (int count = 0; count < 20'000; ++count) bytes += std::string("j\0\0\0\0", 5);
  std::stringbuf source(bytes + "e.");
  const snapshot::Pickle pickle(source, bytes.size() + 2);
  const auto items = pickle.items(pickle.root());
  EXPECT_EQ(std::ranges::count(items, items[0]), 20'001);
  EXPECT_EQ(pickle.text(items[0]), text);
}

TEST(Pickle, AListKeepsItsItemsAcrossBatches) {
  std::string bytes = "\x80\x04]";
  for (char number = 0; number < 100; ++number) bytes += std::string("]K") + number + "aa";
  bytes += ".";
  std::stringbuf source(bytes);
  const snapshot::Pickle pickle(source, bytes.size());
  std::int64_t expected = 0;
  for (const auto inner : pickle.items(pickle.root()))
    EXPECT_EQ(pickle.integer(pickle.items(inner)[0]), expected++);
  EXPECT_EQ(expected, 100);
}

}  // namespace
}  // namespace membisect
