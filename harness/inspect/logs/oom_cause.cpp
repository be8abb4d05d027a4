// A GPU that is nearly full always has some unused reserve and some memory outside PyTorch, and either may
// exceed a small request. Winning it back would only put the failure off. So they are blamed only from a
// tenth of the whole, and only if they would have made room.

#include "harness/inspect/logs/oom_cause.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "model/text.hpp"

namespace membisect {
namespace {

using OomCause = OutOfMemory::Cause;

// What a healthy process has outside the allocator, at most: its context, kernels and libraries.
constexpr Bytes usual_overhead = gib;
// The driver refuses a request that would leave it very little.
constexpr Bytes drivers_margin = 256 * mib;

struct LikelyCause {
  OomCause cause;
  Bytes bytes;
  std::string text;
};

/// In a container the process does not know its own pid, and lists itself as it would another.
std::optional<Bytes> own_use(const OutOfMemory& oom, Bytes reserved) {
  std::optional<Bytes> own = oom.own_process;
  for (const auto& [pid, bytes] : oom.processes) {
    if (!oom.own_process && bytes >= reserved - reserved / 100 && bytes < own.value_or(INT64_MAX))
      own = bytes;
  }
  return own;
}

std::vector<LikelyCause> suspects_in(const OutOfMemory& oom) {
  std::vector<LikelyCause> suspects;
  const Bytes reserved = *oom.allocated + oom.unallocated.value_or(0);
  if (oom.unallocated.value_or(0) > reserved / 10) {
    suspects.push_back(
        {OomCause::fragmentation, *oom.unallocated,
         format_size(*oom.unallocated) + " was reserved but unused, in pieces that did not serve"});
  }
  if (!oom.capacity) return suspects;
  const auto suspect = [&](OomCause cause, Bytes bytes, Bytes usual, std::string_view what) {
    if (bytes - usual >= *oom.capacity / 10)
      suspects.push_back({cause, bytes - usual, fmt::format("{} was {}", format_size(bytes), what)});
  };
  const Bytes used = *oom.capacity - *oom.free;
  if (!oom.unallocated) {
    suspect(OomCause::unknown, used - reserved, usual_overhead,
            "another process's, or unused in this one's pool");
  } else if (const auto own = own_use(oom, reserved)) {
    suspect(OomCause::other_process, used - *own, 0, "held by other processes");
    suspect(OomCause::outside_pytorch, *own - reserved, usual_overhead,
            "this process's, outside PyTorch's allocator");
  } else {
    suspect(OomCause::outside_pytorch, used - reserved, usual_overhead,
            "outside PyTorch's allocator, most likely another process's");
  }
  std::ranges::stable_sort(suspects, std::greater{}, &LikelyCause::bytes);
  return suspects;
}

std::pair<OomCause, std::string> cause_of(const OutOfMemory& oom) {
  if (!oom.request) return {OomCause::unknown, "the message gives no figures, so the cause cannot be told"};
  if (*oom.request >= oom.capacity.value_or(1024 * gib))
    return {OomCause::demand,
            "one request, for " + format_size(*oom.request) + ", is more than the whole GPU"};
  const std::string asked = "a request for " + format_size(*oom.request) + " failed";
  if (oom.cause == OomCause::limit)
    return {OomCause::limit, asked + ", as per_process_memory_fraction does not allow it"};
  if (!oom.free || !oom.allocated)
    return {OomCause::unknown, asked + ", and the figures that would tell why are missing"};
  const std::string failed = fmt::format("{} with {} allocated and {} free", asked,
                                         format_size(*oom.allocated), format_size(*oom.free));
  const Bytes needed = *oom.allocated + *oom.request;
  if (oom.capacity && needed > *oom.capacity) {
    return {
        OomCause::demand,
        fmt::format("{}, which needs more than the GPU's {}{}", failed, format_size(*oom.capacity),
                    *oom.allocated > *oom.capacity ? "; some of it was off the GPU, as Windows allows" : "")};
  }
  if (oom.allowed && *oom.free >= *oom.request &&
      needed + oom.unallocated.value_or(0) > *oom.allowed - *oom.allowed / 100)
    return {OomCause::limit,
            fmt::format("{}, as the process is allowed only {}", failed, format_size(*oom.allowed))};
  if (*oom.free > *oom.request + drivers_margin) {
    return {
        OomCause::unknown,
        failed +
            ", which is enough; a limit, the host's memory or a process that has since let go may be why"};
  }
  const std::vector<LikelyCause> suspects = suspects_in(oom);
  Bytes room = *oom.free;
  std::vector<std::string> texts;
  for (const LikelyCause& suspect : suspects) {
    room += suspect.bytes;
    texts.push_back(suspect.text);
  }
  if (!suspects.empty() && room >= *oom.request)
    return {suspects[0].cause, failed + "; " + join(texts, ", and ")};
  if (!oom.capacity)
    return {OomCause::unknown,
            failed + "; it is not fragmentation, but what else was on the GPU is not known"};
  if (!suspects.empty())
    return {OomCause::demand,
            fmt::format("{}; {}, but that would not have made room", failed, join(texts, ", and "))};
  return {OomCause::demand, fmt::format("{}; little of the GPU's {} went to anything else", failed,
                                        format_size(*oom.capacity))};
}

}  // namespace

void explain(OutOfMemory& oom) { std::tie(oom.cause, oom.reason) = cause_of(oom); }

std::optional<Finding> finding_of(const OutOfMemory& oom) {
  Finding finding{.kind = Kind::peak, .metric = Metric::cuda_allocated, .rank = oom.rank, .process = "main"};
  finding.device = oom.device;
  finding.site = oom.site;
  if (oom.cause == OomCause::fragmentation) {
    finding.kind = Kind::fragmentation;
    finding.metric = Metric::cuda_reserved;
    finding.bytes = *oom.unallocated;
  } else if (oom.cause == OomCause::demand ||
             (oom.cause == OomCause::unknown && oom.allocated && oom.request)) {
    finding.bytes = finding.demand = oom.allocated.value_or(0) + *oom.request;
  } else {
    return std::nullopt;
  }
  return finding;
}

}  // namespace membisect
