#include "harness/inspect/snapshot/judge_snapshot.hpp"

#include <fmt/format.h>

#include <cmath>

#include "harness/analysis/verdict/trend.hpp"
#include "harness/inspect/logs/oom_cause.hpp"
#include "harness/inspect/snapshot/sites.hpp"
#include "harness/inspect/snapshot/steps.hpp"
#include "model/text.hpp"

namespace membisect::snapshot {
namespace {

/// As for a trial on a GPU.
Bytes least_fragmentation(Bytes peak, Bytes min_growth) {
  return std::max({min_growth, 128 * mib, peak / 4});
}

void blame(Finding& finding, const std::vector<Holding>& sites) {
  if (!sites.empty()) finding.site = sites[0].place;
  if (finding.site.empty()) finding.why_no_site = "the snapshot has no Python frames for those blocks";
}

class DeviceJudge {
 public:
  DeviceJudge(const Snapshot& snapshot, int number, Bytes min_growth, Inspection& inspection)
      : snapshot_(snapshot),
        device_(snapshot.devices.at(number)),
        history_(history_of(device_)),
        steps_(steps_in(snapshot, device_)),
        min_growth_(min_growth),
        inspection_(inspection),
        summary_{number} {}

  void run() {
    add_up_segments();
    summary_.sites = sites_at(end());
    if (history_.allocates) {
      summary_.peak_reserved = history_.peak_reserved();
      summary_.peak_requested = history_.requested[history_.peak];
      summary_.peak_sites = sites_at(history_.peak);
      summary_.curve = over_events([](auto part) { return std::ranges::max(part); });
    }
    if (!steps_.may_be_layers && !steps_.starts.empty()) {
      summary_.steps = std::ssize(steps_.starts);
      summary_.step = steps_.by_optimizer ? "optimizer.step()" : site_of(snapshot_, steps_.marker).place;
    }
    if (history_.fatal_oom) judge_oom(*history_.fatal_oom);
    judge_growth();
    if (history_.allocates) judge_fragmentation();
    if (history_.mismatches > 0) {
      inspection_.notes.push_back(fmt::format(
          "the history of device {} disagrees with its final segments in {}, so its peaks are approximate",
          summary_.device, counted(history_.mismatches, "place")));
    }
    inspection_.snapshot.is_complete = inspection_.snapshot.is_complete && history_.is_complete();
    inspection_.snapshot.devices.push_back(std::move(summary_));
  }

 private:
  [[nodiscard]] Moment end() const { return std::ssize(device_.trace); }

  void add_up_segments() {
    for (const Segment& segment : device_.segments) {
      Bytes free = 0;
      for (const Block& block : segment.blocks) {
        (block.state == Block::State::free        ? free
         : block.state == Block::State::allocated ? summary_.allocated
                                                  : summary_.awaiting_free) += block.size;
        if (block.state == Block::State::free && !segment.pool.is_private())
          summary_.largest_free = std::max(summary_.largest_free, block.size);
      }
      summary_.reserved += segment.size;
      if (segment.pool.is_private()) {
        summary_.in_private_pools += segment.size;
        free_in_private_pools_ += free;
      } else if (free < segment.size && !segment.is_expandable) {
        summary_.stranded += free;
      }
    }
  }

  [[nodiscard]] std::vector<Holding> sites_at(Moment moment) const {
    Tally tally(snapshot_);
    for (const Allocation& one : history_.allocations) {
      if (one.is_live_at(moment)) tally.add(one.stack, one.requested);
    }
    return tally.sites();
  }

  /// What lines hold at `last` beyond what they did at `first`.
  [[nodiscard]] std::vector<Holding> gains_between(Moment first, Moment last) const {
    Tally tally(snapshot_);
    // A block that is older than the trace has lost its stack. Its successor has the same size.
    std::map<Bytes, std::int64_t> nameless;
    for (const Allocation& one : history_.allocations) {
      if (!one.is_live_at(first) || one.is_live_at(last)) continue;
      if (one.born < 0 && one.stack == 0) {
        ++nameless[one.requested];
      } else {
        tally.add(one.stack, -one.requested);
      }
    }
    for (std::size_t index = history_.allocations.size(); index-- > 0;) {
      const Allocation& one = history_.allocations[index];
      if (!one.is_live_at(first) && one.is_live_at(last) && --nameless[one.requested] < 0)
        tally.add(one.stack, one.requested);
    }
    return tally.sites();
  }

  /// One reading for each of some sixty stretches of the trace.
  template <typename Pick>
  [[nodiscard]] std::vector<Reading> over_events(const Pick& pick) const {
    const Moment width = end() / 60 + 1;
    std::vector<Reading> readings;
    for (Moment at = 0; at <= end(); at += width)
      readings.push_back(
          {at, pick(std::span(history_.requested).subspan(at, std::min(width, end() + 1 - at)))});
    return readings;
  }

  [[nodiscard]] std::vector<Reading> over_steps(const std::vector<Bytes>& figures) const {
    std::vector<Reading> readings;
    readings.reserve(steps_.starts.size());
    for (const Moment start : steps_.starts) readings.push_back({std::ssize(readings), figures[start]});
    return readings;
  }

  [[nodiscard]] Finding finding(Kind kind, Metric metric) const {
    return {
        .kind = kind, .metric = metric, .process = "main", .step = summary_.step, .device = summary_.device};
  }

  void report(Finding found, const std::optional<Trend>& trend, std::vector<Reading> readings) {
    if (trend) {
      found.shape = trend->shape;
      found.onset = trend->onset;
      found.curve = std::move(readings);
    }
    if (found.is_climbing()) {
      found.bytes_per_step = std::llround(trend->rate);
      inspection_.conclude(Verdict::grows,
                           fmt::format("there is {} over the {} of its history", describe_one(found),
                                       counted(*summary_.steps, "step")));
    }
    inspection_.findings.push_back(std::move(found));
  }

  void judge_oom(Moment at) {
    const Entry& entry = device_.trace[at];
    OutOfMemory oom{.request = entry.size,
                    .allocated = history_.requested[at],
                    .unallocated = std::max<Bytes>(
                        0, history_.reserved[at] - history_.requested[at] - free_in_private_pools_),
                    .device = summary_.device,
                    .site = site_of(snapshot_, entry.stack).place};
    if (entry.address >= 0) oom.free = entry.address;
    explain(oom);
    inspection_.conclude(Verdict::oom, oom.reason);
    if (auto found = finding_of(oom)) inspection_.findings.push_back(std::move(*found));
    inspection_.ooms.push_back(std::move(oom));
  }

  void judge_growth() {
    if (!history_.allocates) {
      return inspection_.conclude(
          {},
          "it has no history of allocations, so growth cannot be judged; compare it with an earlier one by "
          "--against, or call torch.cuda.memory._record_memory_history() some steps before it is taken");
    }
    if (!summary_.steps) return judge_without_steps();
    const auto readings = over_steps(history_.requested);
    const std::string steps = counted(*summary_.steps, "step");
    if (readings.size() < fewest_readings) {
      // The first step is the warm-up.
      const Bytes rise = readings.back().bytes - readings[1].bytes;
      if (rise < min_growth_) {
        return inspection_.conclude(
            {}, fmt::format("its history has {}, and growth is judged from {}", steps, fewest_readings));
      }
      return doubt(rise, steps_.starts[1], steps_.starts.back(),
                   steps + " are too few to tell a leak from a warm-up");
    }
    inspection_.conclude(Verdict::flat,
                         fmt::format("live memory is bounded over the {} of its history", steps));
    const auto trend = trend_of(readings);
    if (!trend || trend->bytes < min_growth_) return;
    Finding leak = finding(Kind::leak, Metric::cuda_allocated);
    leak.bytes = trend->bytes;
    const auto first =
        std::clamp<std::int64_t>(trend->onset, readings.size() >= 8 ? 2 : 1, *summary_.steps - 2);
    blame(leak, gains_between(steps_.starts[first], steps_.starts.back()));
    report(std::move(leak), trend, readings);
  }

  void judge_without_steps() {
    const auto readings = over_events([](auto part) { return std::ranges::min(part); });
    const auto trend = trend_of(readings);
    if (!trend || trend->shape != Shape::linear || trend->bytes < min_growth_) {
      return inspection_.conclude(
          {}, "no steps can be made out in its history, and it does not end in a steady climb");
    }
    const Moment first = std::clamp<Moment>(trend->onset, readings[1].step, end());
    const auto from = std::ranges::lower_bound(steps_.starts, first);
    const bool repeats = steps_.starts.end() - from >= 2;
    doubt(trend->bytes, repeats ? *from : first, repeats ? steps_.starts.back() : end(),
          "no steps are marked, so this may be a leak, loading, or one pass through the model's layers");
  }

  void doubt(Bytes rise, Moment first, Moment last, const std::string& why) {
    const auto gains = gains_between(first, last);
    const std::string where = gains.empty() || gains[0].place.empty() ? "" : ", most at " + gains[0].place;
    inspection_.conclude(Verdict::inconclusive,
                         fmt::format("live memory climbs by {}{}, but {}", format_size(rise), where, why));
  }

  void judge_fragmentation() {
    const Bytes excess = *summary_.peak_reserved - *summary_.peak_requested - free_in_private_pools_;
    // A reserve that is older than the history may have been needed by an earlier peak.
    const bool was_outgrown = *summary_.peak_reserved > history_.reserved.front();
    const bool is_told = !inspection_.ooms.empty() && inspection_.ooms.back().device == summary_.device &&
                         inspection_.ooms.back().cause == OutOfMemory::Cause::fragmentation;
    if (!was_outgrown || is_told || excess < least_fragmentation(*summary_.peak_requested, min_growth_))
      return;
    std::vector<Bytes> excesses;
    Tally askers(snapshot_);
    Bytes most_requested = 0;
    Bytes most_reserved = 0;
    for (Moment at = 0; at < end(); ++at) {
      most_requested = std::max(most_requested, history_.requested[at + 1]);
      most_reserved = std::max(most_reserved, history_.reserved[at + 1]);
      const Bytes before = excesses.empty() ? 0 : excesses.back();
      const bool allocates = device_.trace[at].action == Entry::Action::alloc;
      excesses.push_back(allocates ? most_reserved - most_requested : before);
      if (allocates) askers.add(device_.trace[at].stack, excesses.back() - before);
    }
    Finding holes = finding(Kind::fragmentation, Metric::cuda_reserved);
    holes.bytes = excess;
    blame(holes, askers.sites());
    const auto readings = summary_.steps ? over_steps(excesses) : std::vector<Reading>();
    auto trend = trend_of(readings);
    if (trend && 2 * trend->bytes < excess) trend.reset();
    report(std::move(holes), trend, readings);
  }

  const Snapshot& snapshot_;
  const Device& device_;
  const AllocationHistory history_;
  const Steps steps_;
  Bytes min_growth_;
  Inspection& inspection_;
  SnapshotDevice summary_;
  Bytes free_in_private_pools_ = 0;
};

/// Folders differ between machines, so lines are matched by their file's name and their function.
std::vector<Holding> changes_between(const SnapshotSummary& before, const SnapshotSummary& after) {
  std::map<std::pair<std::string, std::string>, Holding> changes;
  for (const auto& [summary, sign] : {std::pair(&after, 1), {&before, -1}}) {
    for (const SnapshotDevice& device : summary->devices) {
      for (const Holding& site : device.sites) {
        const std::pair key(site.place.substr(site.place.find_last_of("/\\") + 1), site.function);
        Holding& change = changes.try_emplace(key, Holding{site.place, site.function}).first->second;
        change.bytes += sign * site.bytes;
        change.blocks += sign * site.blocks;
      }
    }
  }
  std::vector<Holding> sites;
  for (const auto& [key, change] : changes) {
    if (change.bytes != 0) sites.push_back(change);
  }
  std::ranges::stable_sort(sites, std::greater{}, &Holding::bytes);
  return sites;
}

std::optional<Bytes> highest(const SnapshotSummary& summary, std::optional<Bytes> SnapshotDevice::*peak) {
  std::optional<Bytes> most;
  for (const SnapshotDevice& device : summary.devices) most = std::max(most, device.*peak);
  return most;
}

}  // namespace

Inspection inspect(const Snapshot& snapshot, Bytes min_growth) {
  Inspection inspection;
  inspection.snapshot.allocator = snapshot.allocator_settings;
  inspection.snapshot.is_complete = !snapshot.devices.empty();
  for (const auto& [number, device] : snapshot.devices) {
    DeviceJudge(snapshot, number, min_growth, inspection).run();
    for (const auto& [action, count] : device.event_counts) inspection.snapshot.event_counts[action] += count;
  }
  inspection.conclude({}, "it is empty: the program had no CUDA memory when it was taken");
  std::ranges::stable_partition(inspection.findings, &Finding::is_climbing);
  return inspection;
}

void compare(Inspection& inspection, const SnapshotSummary& against, Bytes min_growth) {
  const SnapshotSummary& own = inspection.snapshot;
  const auto& changes = inspection.comparison.emplace(against, changes_between(against, own)).changes;
  const auto add = [&](Kind kind, Metric metric, Bytes bytes, std::string_view what) -> Finding& {
    inspection.conclude(Verdict::grows,
                        fmt::format("it {} {} more than {}", what, format_size(bytes), against.file));
    return inspection.findings.emplace_back(
        Finding{.kind = kind, .metric = metric, .process = "main", .bytes = bytes});
  };
  // By what was asked for, which does not depend on how the blocks happened to be cut.
  Bytes held = 0;
  for (const Holding& change : changes) held += change.bytes;
  if (held >= std::max<Bytes>(min_growth, 1)) {
    blame(add(Kind::leak, Metric::cuda_allocated, held, "holds"), changes);
    inspection.notes.emplace_back(
        "holding more is a leak only if both were taken at the same point of a step");
  }
  const auto peak = highest(own, &SnapshotDevice::peak_requested);
  const auto other_peak = highest(against, &SnapshotDevice::peak_requested);
  if (peak && other_peak) {
    const Bytes higher = *peak - *other_peak;
    if (higher - std::max<Bytes>(held, 0) >= std::max<Bytes>(min_growth, 1))
      add(Kind::peak, Metric::cuda_allocated, higher, "needs at its peak");
    const Bytes excess = *highest(own, &SnapshotDevice::peak_reserved) -
                         *highest(against, &SnapshotDevice::peak_reserved) - std::max<Bytes>(higher, 0);
    if (excess >= least_fragmentation(*other_peak, min_growth))
      add(Kind::fragmentation, Metric::cuda_reserved, excess, "reserves, beyond its needs,");
  }
  inspection.conclude(Verdict::flat, "it holds no more than " + against.file);
}

}  // namespace membisect::snapshot
