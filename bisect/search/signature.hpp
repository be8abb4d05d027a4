#pragma once

#include <optional>
#include <string>

#include "bisect/search/search.hpp"
#include "harness/verdict/growth.hpp"

namespace membisect {

/// What sets the bad end apart from the good one. Every other trial is held against it.
struct Signature {
  Finding finding;
  std::optional<Growth> leak;  // else it is garbage or a peak
  double good_level = 0;       // bytes a step for a leak or garbage, bytes for a peak
  double bad_level = 0;
  std::int64_t least_steps = 0;  // that a trial needs before its low peak means anything
};

struct Focus {
  std::optional<Metric> metric;
  std::string step_loop;
  Bytes peak_gap = 0;  // by which two peaks must differ, when the caller knows their noise
};

/// How `bad` is clearly worse than `good`, if it is.
std::optional<Signature> find_signature(const Trial& good, const Trial& bad, const Focus& focus);

/// How `rest`, the bad end without the culprits of `first`, is still worse, unless that is a trifle beside
/// it.
std::optional<Signature> further_signature(const Trial& good, const Trial& rest, const Signature& first,
                                           const Focus& focus);

struct Classification {
  Result result = Result::skipped;
  Bytes bytes = 0;
  std::string detail;
};

/// Good only when the trial looks like the good end and ran long enough to show it. Whatever is neither is
/// skipped.
Classification classify(const Signature& signature, const Trial& trial);

}  // namespace membisect
