#pragma once

#include <optional>
#include <string>

#include "bisect/search/search.hpp"
#include "harness/analysis/verdict/pace.hpp"

namespace membisect {

/// The line at which the bad environment has more than the good one, and how much each has there.
struct Locus {
  std::string site;
  std::string holder;  // where the line alone does not tell two leaks apart
  Bytes good = 0;
  Bytes bad = 0;
};

/// What sets the bad environment apart from the good one. Every other trial is held against it.
struct Signature {
  Finding finding;
  std::optional<Growth> leak;  // else it is garbage or a peak
  double good_level = 0;       // bytes a step for a leak or garbage, bytes for a peak
  double bad_level = 0;
  std::string loop;              // whose steps a trial needs before its low figure means anything
  std::int64_t least_steps = 0;  // of that loop
  bool counts_total = false;     // the environments divide the same work into other steps
  bool shows_late = false;       // the leak is as steep in the last quarter of the run
  bool is_flaky = false;
  bool is_running_out = false;  // every trial that does not is good, however near it comes
  std::optional<Locus> locus;

  [[nodiscard]] bool is_garbage() const { return !leak && finding.kind == Kind::garbage; }
  [[nodiscard]] bool good_side_leaks() const { return leak && good_level >= (bad_level - good_level) / 10; }

  /// What a level comes to over the run.
  [[nodiscard]] double bytes_at(double level) const;
  [[nodiscard]] double excess() const { return bytes_at(bad_level) - bytes_at(good_level); }

  /// Such as "4.0 MiB per step".
  [[nodiscard]] std::string shown(double level) const;
};

/// Those of `loop`, or of the trial's own main loop if it has none such.
std::int64_t steps_of(const Trial& trial, const std::string& loop = "");

double level_at(const Signature& signature, const Pace& pace);

/// Nothing when the trial did not get far enough, or has too few readings.
std::optional<double> level_in(const Signature& signature, const Trial& trial);

struct Classification {
  Result result = Result::skipped;
  Bytes bytes = 0;
  std::string detail;
  bool is_measured = false;
};

/// Good only when the trial looks like the good environment and ran long enough to show it. Whatever is
/// neither is skipped.
Classification classify(const Signature& signature, const Trial& trial);

/// By what a trial has at that line.
Classification classify_at(const Locus& locus, Bytes bytes);

}  // namespace membisect
