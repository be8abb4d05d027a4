// Keeps a list of the live communicators, which NCCL can be asked about.

#include "harness/injected/probe/cuda/nccl_hooks.hpp"

#include <array>

#include "harness/injected/probe/cuda/callers_library.hpp"
#include "harness/injected/probe/spin_lock.hpp"

namespace membisect::probe {
namespace {

constexpr int success = 0;
constexpr int system_error = 2;
constexpr int in_progress = 7;
constexpr int total_gpu_memory = 3;  // ncclStatGpuMemTotal

struct UniqueId {
  std::array<char, 128> bytes;
};

SpinLock lock;  // also keeps a communicator from being destroyed while it is asked
std::array<void*, 256> communicators;
// Asking such a communicator for its state completes its pending work, beside the program's own threads.
std::atomic<bool> has_non_blocking{false};

void replace(void* old_one, void* new_one) {
  lock.lock();
  if (auto* slot = std::ranges::find(communicators, old_one); slot != communicators.end()) *slot = new_one;
  lock.unlock();
}

template <typename... Arguments>
int forward(const void* caller, const char* symbol, Arguments... arguments) {
  const auto real = meant_by<int (*)(Arguments...)>(caller, symbol, nccl_libraries);
  return real == nullptr ? system_error : real(arguments...);
}

int listed_if(int status, void* const* communicator) {
  if (status == success) replace(nullptr, *communicator);
  if (status == in_progress) has_non_blocking = true;
  return status;
}

}  // namespace

std::int64_t nccl_bytes_on(int device) {
  if (has_non_blocking || std::ranges::count(communicators, nullptr) == std::ssize(communicators)) return -1;
  void* nccl = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD);
  int (*statistic)(void*, int, std::uint64_t*) = nullptr;
  int (*device_of)(void*, int*) = nullptr;
  if (nccl == nullptr || !find_symbol(statistic, nccl, "ncclCommMemStats") ||
      !find_symbol(device_of, nccl, "ncclCommCuDevice"))
    return -1;
  std::int64_t sum = 0;
  lock.lock();
  for (void* communicator : communicators) {
    int index = -1;
    std::uint64_t bytes = 0;
    if (communicator != nullptr && device_of(communicator, &index) == success && index == device &&
        statistic(communicator, total_gpu_memory, &bytes) == success)
      sum += static_cast<std::int64_t>(bytes);
  }
  lock.unlock();
  return sum;
}

// NOLINTBEGIN(readability-identifier-naming)

MEMBISECT_EXPORT int ncclCommInitRank(void** communicator, int ranks, UniqueId id, int rank) {
  return listed_if(forward(__builtin_return_address(0), "ncclCommInitRank", communicator, ranks, id, rank),
                   communicator);
}

MEMBISECT_EXPORT int ncclCommInitRankConfig(void** communicator, int ranks, UniqueId id, int rank,
                                            void* config) {
  return listed_if(
      forward(__builtin_return_address(0), "ncclCommInitRankConfig", communicator, ranks, id, rank, config),
      communicator);
}

MEMBISECT_EXPORT int ncclCommInitRankScalable(void** communicator, int ranks, int rank, int id_count,
                                              UniqueId* ids, void* config) {
  return listed_if(forward(__builtin_return_address(0), "ncclCommInitRankScalable", communicator, ranks, rank,
                           id_count, ids, config),
                   communicator);
}

MEMBISECT_EXPORT int ncclCommInitAll(void** all, int count, const int* devices) {
  const int status = forward(__builtin_return_address(0), "ncclCommInitAll", all, count, devices);
  for (int at = 0; at < count; ++at) listed_if(status, all + at);
  return status;
}

MEMBISECT_EXPORT int ncclCommShrink(void* whole, int* excluded, int count, void** rest, void* config,
                                    int flags) {
  return listed_if(
      forward(__builtin_return_address(0), "ncclCommShrink", whole, excluded, count, rest, config, flags),
      rest);
}

MEMBISECT_EXPORT int ncclCommGrow(void* old_one, int ranks, const UniqueId* id, int rank, void** grown,
                                  void* config) {
  return listed_if(
      forward(__builtin_return_address(0), "ncclCommGrow", old_one, ranks, id, rank, grown, config), grown);
}

MEMBISECT_EXPORT int ncclCommSplit(void* whole, int color, int key, void** part, void* config) {
  return listed_if(forward(__builtin_return_address(0), "ncclCommSplit", whole, color, key, part, config),
                   part);
}

MEMBISECT_EXPORT int ncclCommDestroy(void* communicator) {
  replace(communicator, nullptr);
  return forward(__builtin_return_address(0), "ncclCommDestroy", communicator);
}

MEMBISECT_EXPORT int ncclCommAbort(void* communicator) {
  replace(communicator, nullptr);
  return forward(__builtin_return_address(0), "ncclCommAbort", communicator);
}

// NOLINTEND(readability-identifier-naming)

}  // namespace membisect::probe
