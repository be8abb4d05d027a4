// The allocator cannot be given a state, only requests. To rebuild the segments that a partial trace starts
// from, each is allocated whole, freed and then carved from its front, with fillers in its holes. While the
// fillers are held it is the only free block, so each request must come from it.

#include "harness/inspect/snapshot/replay_plan.hpp"

#include <fmt/format.h>

#include <set>
#include <utility>

#include "harness/inspect/snapshot/steps.hpp"
#include "model/text.hpp"

namespace membisect::snapshot {
namespace {

using recording::Id;
using recording::Value;
using Deed = recording::Action::Kind;

constexpr Bytes least_block = 512;
constexpr Bytes most_reserved = 1024 * gib;
constexpr std::size_t streams_in_torch = 32;

/// Turns requests into events.
class EventWriter {
 public:
  explicit EventWriter(const std::function<void(recording::Event)>& write) : write_(write) {
    write_(recording::Operator{"aten::empty",
                               "memory_format",
                               {"size", "dtype", "layout", "device", "pin_memory", "memory_format"}});
  }

  void use_device(int device) {
    device_ = device;
    stream_ = -1;
    streams_ = {{Pool{}, 0}};
    held_ = 0;
    write_(recording::Setting{recording::Setting::Kind::device, device});
  }

  /// A private pool becomes a stream of its own, which keeps its blocks apart in the same way.
  Id allocate(Bytes size, const Pool& pool) {
    const auto stream = streams_.try_emplace(pool, streams_.size()).first->second;
    if (std::exchange(stream_, stream) != stream)
      write_(recording::Setting{recording::Setting::Kind::stream, stream});
    constexpr recording::Number uint8 = 0;
    sizes_.push_back(size);
    held_ += size;
    most_held_ = std::max(most_held_, held_);
    const auto id = static_cast<Id>(sizes_.size());
    write_(recording::Call{0,
                           {{.kind = Value::Kind::list, .items = {{Value::Kind::integer, size}}},
                            {Value::Kind::integer, uint8},
                            {},
                            {Value::Kind::device, device_},
                            {},
                            {}},
                           {{id, {uint8, device_, {size}, {1}}}}});
    return id;
  }

  void drop(Id id) {
    if (id == Id::none) return;
    held_ -= size_of(id);
    write_(recording::Action{Deed::drop, id});
  }

  void drop_all(std::vector<Id>& ids) {
    for (const Id id : std::exchange(ids, {})) drop(id);
  }

  void act(Deed kind) { write_(recording::Action{kind}); }

  [[nodiscard]] Bytes size_of(Id id) const { return sizes_[static_cast<std::size_t>(id) - 1]; }
  [[nodiscard]] std::size_t streams() const { return streams_.size(); }
  Bytes take_most_held() { return std::exchange(most_held_, 0); }

 private:
  const std::function<void(recording::Event)>& write_;
  recording::Number device_ = 0;
  recording::Number stream_ = 0;
  std::map<Pool, recording::Number> streams_;
  std::vector<Bytes> sizes_;
  Bytes held_ = 0;
  Bytes most_held_ = 0;
};

class DeviceReplay {
 public:
  DeviceReplay(const Snapshot& snapshot, const Device& device, EventWriter& script, ReplayPlan& plan)
      : device_(device),
        max_split_size_(snapshot.max_split_size.value_or(most_reserved)),
        history_(history_of(device)),
        script_(script),
        plan_(plan),
        ids_(history_.allocations.size()) {
    if (history_.peak_reserved() > most_reserved)
      throw Refused("reserves over 1 TiB on one device, which no GPU has; it may be damaged");
    for (std::size_t index = 0; index < ids_.size(); ++index) {
      if (history_.allocations[index].born < 0) older_.emplace(history_.allocations[index].address, index);
    }
  }

  /// Returns how it departs from the run.
  std::vector<std::string> run(const std::vector<Moment>& steps) {
    script_.take_most_held();
    rebuild_start();
    note_start(script_.take_most_held());
    follow_trace(steps);
    if (history_.mismatches > 0)
      notes_.emplace_back("the history does not lead to the final segments, so the replay is approximate");
    if (script_.streams() > streams_in_torch + 1)
      notes_.push_back(fmt::format("{} streams and pools must share torch's {}, so less may be reserved",
                                   script_.streams(), streams_in_torch));
    return notes_;
  }

 private:
  void rebuild_start() {
    std::map<std::pair<Pool, bool>, std::vector<Segment>> expandable;
    std::map<Bytes, std::vector<const Segment*>> empty;
    for (const Segment& segment : history_.start) {
      const auto first = older_.lower_bound(segment.address);
      if (segment.is_expandable) {
        auto& ranges = expandable[{segment.pool, segment.is_small}];
        if (!ranges.empty() && ranges.back().address + ranges.back().size == segment.address) {
          ranges.back().size += segment.size;
        } else {
          ranges.push_back(segment);
        }
      } else if (!segment.is_small &&
                 (first == older_.end() || first->first >= segment.address + segment.size)) {
        empty[segment.size].push_back(&segment);
      } else {
        plan_.segments.emplace_back(segment.address, segment.size);
        if (!segment.is_small) script_.drop(script_.allocate(segment.size, segment.pool));
        carve(segment);
      }
    }
    rebuild_expandable(expandable);
    // From the smallest up, so that only the larger holes need stay filled, and little is held at once.
    std::ranges::sort(fillers_, std::greater{}, [&](Id id) { return std::pair(script_.size_of(id), id); });
    for (const auto& [size, segments] : empty) {
      for (; !fillers_.empty() && script_.size_of(fillers_.back()) < size; fillers_.pop_back())
        script_.drop(fillers_.back());
      std::vector<Id> whole;
      for (const Segment* segment : segments) {
        plan_.segments.emplace_back(segment->address, size);
        whole.push_back(script_.allocate(size, segment->pool));
      }
      script_.drop_all(whole);
    }
    script_.drop_all(fillers_);
    for (const auto& [address, index] : older_) make(index, history_.allocations[index].requested);
  }

  /// A stretch that is not mapped can be made only by mapping it first, which must not raise the peak.
  void rebuild_expandable(const std::map<std::pair<Pool, bool>, std::vector<Segment>>& pools) {
    Bytes room = history_.peak_reserved() - history_.reserved.front();
    bool closes_gaps = false;
    std::vector<Id> gaps;
    for (const auto& [key, ranges] : pools) {
      for (std::size_t at = 0; at < ranges.size(); ++at) {
        const Bytes gap = at == 0 ? 0 : ranges[at].address - ranges[at - 1].address - ranges[at - 1].size;
        if (gap <= room) {
          room -= gap;
          fill(gap, ranges[at], gaps);
        } else {
          closes_gaps = true;
        }
        carve(ranges[at]);
      }
    }
    if (closes_gaps)
      notes_.emplace_back("the gaps in its expandable segments are closed, so the replay is approximate");
    if (gaps.empty()) return;
    script_.drop_all(gaps);
    script_.act(Deed::empty_cache);
  }

  void fill(Bytes size, const Segment& segment, std::vector<Id>& fillers) {
    const Bytes piece = segment.is_small ? largest_small_block : size;
    if (!segment.is_small && size <= largest_small_block) return;
    for (; size > 0; size -= piece) fillers.push_back(script_.allocate(std::min(size, piece), segment.pool));
  }

  void carve(const Segment& segment) {
    const Address end = segment.address + segment.size;
    Address reached = segment.address;
    for (auto one = older_.lower_bound(reached); one != older_.end() && one->first < end;) {
      const auto [address, index] = *one;
      one = older_.erase(one);
      const Allocation& allocation = history_.allocations[index];
      fill(address - reached, segment, fillers_);
      const Address next = one == older_.end() ? end : std::min(end, one->first);
      Bytes size = allocation.block > 0
                       ? allocation.block
                       : (allocation.requested + least_block - 1) / least_block * least_block;
      // The allocator splits off no rest that a large request could not use, and none from an oversize block.
      const bool takes_rest = !segment.is_small && (next - address - size <= largest_small_block ||
                                                    (size >= max_split_size_ && !segment.is_expandable));
      if (takes_rest) size = next - address;
      const bool is_given_rest =
          takes_rest && next == end && size - allocation.requested <= largest_small_block;
      make(index, is_given_rest ? allocation.requested : size);
      reached = std::min(address + size, next);
    }
    fill(end - reached, segment, fillers_);
  }

  void make(std::size_t index, Bytes size) {
    ids_[index] = script_.allocate(size, history_.allocations[index].pool);
  }

  void note_start(Bytes most_held) {
    if (history_.start.empty()) return;
    notes_.push_back(
        fmt::format("{}, so the {} that was reserved by then is rebuilt as it lay; another torch or setting "
                    "may have laid it out "
                    "otherwise",
                    history_.allocates ? "the history begins in mid-run" : "it has no history before its end",
                    format_size(history_.reserved.front())));
    if (contains(plan_.allocator_settings, "roundup_power2_divisions"))
      notes_.emplace_back(
          "roundup_power2_divisions also rounds what fills the holes, so the replay is approximate");
    const Bytes peak = history_.requested[history_.peak];
    if (most_held > peak + peak / 100)
      notes_.push_back(
          fmt::format("the rebuilding holds {} for a moment, so cuda.allocated peaks above the run's {}",
                      format_size(most_held), format_size(peak)));
  }

  void follow_trace(const std::vector<Moment>& steps) {
    using enum Entry::Action;
    auto step = steps.begin();
    bool is_releasing = false;
    for (Moment at = 0; at < std::ssize(device_.trace); ++at) {
      const Entry& entry = device_.trace[at];
      const std::size_t index = history_.allocation_of[at];
      if (step != steps.end() && *step == at) {
        script_.act(Deed::step);
        ++step;
      }
      const bool releases = entry.action == segment_free || entry.action == segment_unmap;
      if (!std::exchange(is_releasing, releases) && releases) script_.act(Deed::empty_cache);
      if (entry.action == segment_alloc) plan_.segments.emplace_back(entry.address, entry.size);
      if (entry.action == alloc) make(index, entry.size);
      if (entry.action == free) script_.drop(std::exchange(ids_[index], Id::none));
      if (history_.fatal_oom == at) {
        script_.drop(script_.allocate(entry.size, {entry.stream}));
        notes_.push_back(
            fmt::format("the request for {} that the GPU refused is made again; what the run needed after "
                        "it is not known",
                        format_size(entry.size)));
      }
    }
  }

  const Device& device_;
  Bytes max_split_size_;
  const AllocationHistory history_;
  EventWriter& script_;
  ReplayPlan& plan_;
  std::vector<Id> ids_;                        // of the allocations
  std::multimap<Address, std::size_t> older_;  // than the trace, and not yet placed
  std::vector<Id> fillers_;
  std::vector<std::string> notes_;
};

template <typename Test>
bool any_segment(const Snapshot& snapshot, const Test& test) {
  return std::ranges::any_of(snapshot.devices,
                             [&](const auto& one) { return std::ranges::any_of(one.second.segments, test); });
}

/// Those that decide where blocks go. The snapshot's own text is only what was last asked for.
std::string settings_of(const Snapshot& snapshot) {
  std::vector<std::string> settings;
  const bool maps = std::ranges::any_of(snapshot.devices, [](const auto& one) {
    return std::ranges::count(one.second.trace, Entry::Action::segment_unmap, &Entry::action) > 0;
  });
  if (maps || any_segment(snapshot, [](const Segment& segment) { return segment.is_expandable; }))
    settings.emplace_back("expandable_segments:True");
  if (snapshot.max_split_size)
    settings.push_back(fmt::format("max_split_size_mb:{}", *snapshot.max_split_size / mib));
  std::string text = snapshot.allocator_settings;
  std::erase(text, ' ');
  for (const std::string key :
       {"roundup_power2_divisions:", "max_non_split_rounding_mb:", "large_segment_size_mb:"}) {
    const std::size_t at = text.find(key);
    if (at == std::string::npos) continue;
    const std::string rest = text.substr(at + key.size());
    const std::string value = rest.substr(0, rest.starts_with('[') ? rest.find(']') + 1 : rest.find(','));
    if (!value.empty() && value.find_first_not_of("0123456789[]:,>") == std::string::npos)
      settings.push_back(key + value);
  }
  return join(settings, ",");
}

}  // namespace

ReplayPlan plan_replay(const Snapshot& snapshot, const std::function<void(recording::Event)>& write) {
  if (snapshot.devices.empty()) throw Refused("is empty: the program had no CUDA memory when it was taken");
  ReplayPlan plan{settings_of(snapshot)};
  // Each device has its own allocator, so they go one after another. The busiest is last, and has the steps.
  std::set<std::pair<std::size_t, int>> order;
  for (const auto& [number, device] : snapshot.devices) order.emplace(device.trace.size(), number);
  EventWriter script(write);
  for (const auto& [length, number] : order) {
    const Device& device = snapshot.devices.at(number);
    const Steps steps = number == order.rbegin()->second ? steps_in(snapshot, device) : Steps{};
    // The one GPU that a rank used becomes the first.
    script.use_device(
        static_cast<int>(std::distance(snapshot.devices.begin(), snapshot.devices.find(number))));
    for (const std::string& note : DeviceReplay(snapshot, device, script, plan)
                                       .run(steps.may_be_layers ? std::vector<Moment>() : steps.starts))
      plan.notes.push_back(order.size() == 1 ? note : fmt::format("device {}: {}", number, note));
  }
  script.act(Deed::end);
  if (order.size() > 1) plan.notes.push_back(fmt::format("it needs gpus={}", order.size()));
  if (any_segment(snapshot, [](const Segment& segment) { return segment.pool.is_private(); }))
    plan.notes.emplace_back(
        "each private pool is replayed as a stream, whose free segments empty_cache can release");
  if (!plan.allocator_settings.empty())
    plan.notes.push_back(fmt::format("it ran with allocator={}, which holds unless the ENV has its own",
                                     plan.allocator_settings));
  return plan;
}

}  // namespace membisect::snapshot
