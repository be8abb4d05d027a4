#include "harness/recordings/snapshot_replay.hpp"

#include <algorithm>
#include <numeric>

#include "harness/injected/recording_format/file.hpp"
#include "harness/injected/virtual_gpu/shared_state.hpp"
#include "harness/inspect/snapshot/replay_plan.hpp"
#include "harness/util/files.hpp"
#include "model/errors.hpp"

namespace membisect {
namespace {

/// The same order and overlaps, without the gaps.
std::vector<virtual_gpu::Placing> packed(const std::vector<std::pair<snapshot::Address, Bytes>>& segments) {
  std::vector<std::size_t> order(segments.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t index) { return segments[index]; });
  std::vector<virtual_gpu::Placing> placings(segments.size());
  snapshot::Address reached = 0;
  Bytes skipped = 0;
  for (const std::size_t index : order) {
    const auto [address, size] = segments[index];
    skipped += std::max<Bytes>(0, address - reached);
    reached = std::max(reached, address + size);
    placings[index] = {static_cast<std::uint64_t>(size), static_cast<std::uint64_t>(address - skipped)};
  }
  return placings;
}

}  // namespace

bool looks_like_pickle(std::string_view first_bytes) {
  // Also of a protocol that is yet to come, which then gets a message of its own.
  return first_bytes.size() >= 2 && first_bytes[0] == '\x80' && first_bytes[1] >= 2 && first_bytes[1] < 16;
}

SnapshotReplay write_replay_of_snapshot(const fs::path& snapshot, const fs::path& recording) {
  const snapshot::Snapshot contents = snapshot::read_snapshot(snapshot);
  write_file(recording, recording::first_line());
  recording::Writer header(recording, 0);
  header.write(recording::Header{.needs_gpu = true});
  header.flush();
  recording::Writer rank(recording, 1);
  snapshot::ReplayPlan plan;
  try {
    plan = snapshot::plan_replay(contents, [&](recording::Event event) { rank.write(std::move(event)); });
  } catch (const snapshot::Refused& refused) {
    throw UsageError(snapshot.string() + " " + refused.what());
  }
  rank.flush();

  const fs::path addresses = recording.string() + ".addresses";
  const auto placings = packed(plan.segments);
  write_file(addresses,
             {reinterpret_cast<const char*>(placings.data()), placings.size() * sizeof placings[0]});
  // Also when it is empty, so that the setting of the user's shell does not take its place.
  return {{{"PYTORCH_CUDA_ALLOC_CONF", plan.allocator_settings},
           {virtual_gpu::placings_variable, addresses.filename()}},
          plan.notes};
}

}  // namespace membisect
