#include "harness/injected/probe/block_sizes.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <thread>

namespace membisect {
namespace {

RC_GTEST_PROP(BlockSizes, AgreesWithAMap,
              (const std::vector<std::pair<std::uint8_t, std::uint16_t>>& operations)) {
  static std::array<char, 256> blocks;
  probe::BlockSizes sizes;
  std::map<const void*, std::size_t> expected;
  for (const auto& [index, size] : operations) {
    const void* block = &blocks.at(index);
    if (size % 2 == 0) {
      RC_ASSERT(sizes.take(block) == std::exchange(expected[block], 0));
    } else {
      sizes.put(block, expected[block] = size);
    }
  }
}

TEST(BlockSizes, LosesNothingWhileThreadsGrowIt) {
  probe::BlockSizes sizes;
  const std::vector<char> blocks(200'000);
  std::atomic<int> wrong = 0;
  const auto work = [&](std::size_t first) {
    for (std::size_t at = first; at < blocks.size(); at += 2) sizes.put(&blocks[at], at + 1);
    for (std::size_t at = first; at < blocks.size(); at += 2)
      wrong += sizes.take(&blocks[at]) == at + 1 ? 0 : 1;
  };
  std::thread other(work, 1);
  work(0);
  other.join();
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace membisect
