#pragma once

// A PyTorch memory snapshot as it was written, whichever layout it has.

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/inspect/snapshot/pickle.hpp"
#include "model/units.hpp"

namespace membisect::snapshot {

using Address = std::int64_t;
using StackId = std::uint32_t;  // 0 has no frames

/// The allocator serves requests up to this size from segments of their own.
constexpr Bytes largest_small_block = mib;
constexpr Bytes small_segment = 2 * mib;

struct Frame {
  std::uint32_t file = 0;  // among the texts
  std::uint32_t function = 0;
  std::int64_t line = 0;  // 0 for a node of autograd's graph, which is the only native frame that is kept

  auto operator<=>(const Frame&) const = default;
};

/// What a block may be reused within.
struct Pool {
  std::int64_t stream = 0;
  std::pair<std::int64_t, std::int64_t> owner;  // zeros, or a CUDA graph's or another private pool's id

  auto operator<=>(const Pool&) const = default;
  [[nodiscard]] bool is_private() const { return owner.first != 0 || owner.second != 0; }
};

struct Block {
  enum class State : std::uint8_t { free, allocated, awaiting_free };

  Address address = 0;
  Bytes size = 0;
  Bytes requested = 0;
  State state = State::free;
  StackId stack = 0;
};

struct Segment {
  Address address = 0;
  Bytes size = 0;
  Pool pool;
  bool is_small = false;
  bool is_expandable = false;
  std::vector<Block> blocks;
};

struct Entry {
  enum class Action : std::uint8_t {
    alloc,
    free,
    segment_alloc,
    segment_free,
    segment_map,
    segment_unmap,
    oom
  };

  Action action = Action::alloc;
  StackId stack = 0;
  Address address = 0;  // of an OOM: what the GPU had free, or -1
  Bytes size = 0;
  std::int64_t stream = 0;
  std::int64_t time = 0;  // microseconds, or 0
};

struct Device {
  std::vector<Segment> segments;  // at the end
  std::vector<Entry> trace;
  std::vector<std::pair<std::string, std::int64_t>> event_counts;  // of all actions, also those left out
};

struct Snapshot {
  std::map<int, Device> devices;
  std::vector<std::string> texts;
  std::vector<Frame> frames;
  std::vector<std::vector<std::uint32_t>> stacks;  // innermost frame first
  std::vector<std::int64_t> optimizer_steps;       // the times at which they began
  std::string allocator_settings;
  std::optional<Bytes> max_split_size;
};

/// Throws Refused.
Snapshot parse_snapshot(std::string_view bytes);

/// Throws UsageError.
Snapshot read_snapshot(const std::filesystem::path& path);

}  // namespace membisect::snapshot
