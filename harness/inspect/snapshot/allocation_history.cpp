#include "harness/inspect/snapshot/allocation_history.hpp"

#include <numeric>
#include <unordered_map>

namespace membisect::snapshot {
namespace {

using Action = Entry::Action;

/// The reserved addresses of one device.
class Reserve {
 public:
  [[nodiscard]] Bytes bytes() const { return bytes_; }

  /// False when some of it was reserved already.
  bool add(const Segment& segment) {
    const bool was_clear = remove(segment.address, segment.size) == 0;
    if (segment.size > 0) {
      ranges_[segment.address] = {segment.address, segment.size, segment.pool, segment.is_small,
                                  segment.is_expandable};
    }
    bytes_ += segment.size;
    return was_clear;
  }

  /// Returns how much of it was reserved.
  Bytes remove(Address start, Bytes size) {
    cut_at(start);
    cut_at(start + size);
    Bytes removed = 0;
    for (auto range = ranges_.lower_bound(start); range != ranges_.end() && range->first < start + size;) {
      removed += range->second.size;
      range = ranges_.erase(range);
    }
    bytes_ -= removed;
    return removed;
  }

  Segment* around(Address address) {
    auto after = ranges_.upper_bound(address);
    if (after == ranges_.begin()) return nullptr;
    Segment& range = std::prev(after)->second;
    return address < range.address + range.size ? &range : nullptr;
  }

  [[nodiscard]] std::vector<Segment> segments() const {
    std::vector<Segment> all;
    all.reserve(ranges_.size());
    for (const auto& [address, range] : ranges_) all.push_back(range);
    return all;
  }

 private:
  void cut_at(Address address) {
    Segment* front = around(address);
    if (front == nullptr || front->address == address) return;
    Segment& back = ranges_[address] = *front;
    front->size = address - front->address;
    back.address = address;
    back.size -= front->size;
  }

  std::map<Address, Segment> ranges_;
  Bytes bytes_ = 0;
};

void pair_frees(const Device& device, AllocationHistory& history) {
  const Moment end = std::ssize(device.trace);
  std::unordered_map<Address, std::size_t> live;
  history.allocation_of.resize(device.trace.size());
  for (Moment at = 0; at < end; ++at) {
    const Entry& entry = device.trace[at];
    if (entry.action == Action::oom) history.fatal_oom = at;
    if (entry.action != Action::alloc && entry.action != Action::free) continue;
    const auto [found, is_new] = live.try_emplace(entry.address, history.allocations.size());
    if (!is_new) history.allocations[found->second].freed = at;
    if (entry.action == Action::free) {
      if (is_new) history.allocations.push_back({entry.address, entry.size, {entry.stream}, 0, -1, at});
      history.allocation_of[at] = found->second;
      live.erase(found);
      continue;
    }
    history.mismatches += is_new ? 0 : 1;
    history.allocation_of[at] = found->second = history.allocations.size();
    history.allocations.push_back({entry.address, entry.size, {entry.stream}, entry.stack, at, end});
    history.allocates = true;
    history.fatal_oom.reset();
  }
  for (const Segment& segment : device.segments) {
    for (const Block& block : segment.blocks) {
      if (block.state == Block::State::free) continue;
      if (const auto traced = live.extract(block.address)) {
        Allocation& allocation = history.allocations[traced.mapped()];
        allocation.block = block.size;
        if (allocation.stack == 0) allocation.stack = block.stack;
      } else {
        history.allocations.push_back(
            {block.address, block.requested, segment.pool, block.stack, -1, end, block.size});
      }
    }
  }
  history.mismatches += std::ssize(live);
}

void undo_segments(const Device& device, AllocationHistory& history) {
  constexpr Bytes large_page = 20 * mib;
  Reserve reserve;
  for (const Segment& segment : device.segments) history.mismatches += reserve.add(segment) ? 0 : 1;
  history.reserved.resize(device.trace.size() + 1);
  history.reserved.back() = reserve.bytes();
  for (Moment at = std::ssize(device.trace); at-- > 0;) {
    const Entry& entry = device.trace[at];
    bool fits = true;
    if (entry.action == Action::segment_alloc || entry.action == Action::segment_map) {
      fits = reserve.remove(entry.address, entry.size) == entry.size;
    } else if (entry.action == Action::segment_free) {
      fits = reserve.add({entry.address, entry.size, {entry.stream}, entry.size == small_segment});
    } else if (entry.action == Action::segment_unmap) {
      fits = reserve.add({entry.address, entry.size, {entry.stream}, entry.size % large_page != 0, true});
    } else if (entry.action != Action::oom) {
      Segment* segment = reserve.around(entry.address);
      fits = segment != nullptr;
      if (fits) history.allocations[history.allocation_of[at]].pool = segment->pool;
      if (fits && segment->is_expandable) segment->is_small = entry.size <= largest_small_block;
    }
    history.mismatches += fits ? 0 : 1;
    history.reserved[at] = reserve.bytes();
  }
  history.start = reserve.segments();
}

}  // namespace

AllocationHistory history_of(const Device& device) {
  AllocationHistory history;
  pair_frees(device, history);
  undo_segments(device, history);
  std::vector<Bytes>& requested = history.requested;
  requested.resize(device.trace.size() + 2);
  for (const Allocation& allocation : history.allocations) {
    requested[allocation.born + 1] += allocation.requested;
    requested[allocation.freed + 1] -= allocation.requested;
  }
  requested.pop_back();
  std::partial_sum(requested.begin(), requested.end(), requested.begin());
  history.peak = std::ranges::max_element(requested) - requested.begin();
  return history;
}

}  // namespace membisect::snapshot
