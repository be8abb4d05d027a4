// ci/sanitize builds this with the probe's sources, in which malloc and its relatives have other names, so
// that they stand in front of ThreadSanitizer's own.

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <fstream>
#include <thread>

#include "harness/injected/probe/gauges.hpp"
#include "harness/injected/probe/sampler.hpp"
#include "harness/injected/probe/tracing/allocation_table.hpp"

extern "C" {
void* probe_malloc(std::size_t size);
void* probe_realloc(void* block, std::size_t size);
void probe_free(void* block);
void* probe_mmap(void* address, std::size_t size, int protection, int flags, int file, off_t offset);
int probe_munmap(void* block, std::size_t size);

/// For the probe's tables. TSan must see a mapping go, or it takes the next one at that address for the same.
long mapping_call(long number, void* address, std::size_t size, int protection, int flags, int file,
                  off_t offset) {
  if (number == SYS_munmap) return munmap(address, size);
  return reinterpret_cast<long>(mmap(address, size, protection, flags, file, offset));
}
}

namespace membisect::probe {
namespace {

constexpr int threads = 4;
constexpr std::int64_t large = 100'000;

/// Each thread keeps a large block every 100 rounds.
std::vector<void*> churn() {
  probe_free(probe_malloc(1));  // as the loader does, before there is a second thread
  std::array<std::vector<void*>, threads> kept;
  std::vector<std::jthread> workers;
  for (std::vector<void*>& own : kept) {
    workers.emplace_back([&own] {
      for (int round = 0; round < 2000; ++round) {
        probe_free(probe_realloc(probe_malloc(16 + round), 64 * round + 1));
        if (round % 100 != 0) continue;
        own.push_back(probe_malloc(large));
        probe_munmap(probe_mmap(nullptr, 4096, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), 4096);
        sample();
      }
    });
  }
  workers.clear();
  std::vector<void*> all;
  for (const std::vector<void*>& own : kept) all.insert(all.end(), own.begin(), own.end());
  return all;
}

TEST(ProbeThreads, CountExactlyWhileTheySample) {
  const std::int64_t before = gauges.heap.live();
  const std::vector<void*> kept = churn();
  EXPECT_EQ(gauges.heap.live() - before, std::ssize(kept) * large);
  EXPECT_EQ(gauges.shared.live(), 0);
  for (void* block : kept) probe_free(block);
  EXPECT_EQ(gauges.heap.live(), before);

  std::ifstream series(std::getenv("MEMBISECT_SERIES"));
  std::int64_t samples = 0;
  for (std::string line; std::getline(series, line);) samples += line.starts_with("sample\t") ? 1 : 0;
  EXPECT_GE(samples, std::ssize(kept));
}

TEST(ProbeThreads, KeepTheTableOfADiagnosticRun) {
  table.follow(AllocatorKind::heap, 0, 0, nullptr);
  const std::vector<void*> kept = churn();
  EXPECT_EQ(table.live(no_site), std::ssize(kept) * large);
  EXPECT_GE(table.most(no_site), table.live(no_site));
  for (void* block : kept) probe_free(block);
  EXPECT_EQ(table.live(no_site), 0);
}

}  // namespace
}  // namespace membisect::probe
