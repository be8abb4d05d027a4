#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/finding.hpp"
#include "model/trial.hpp"

namespace membisect {

enum class Verdict : std::uint8_t { flat, grows, oom, broken, inconclusive };

constexpr std::string_view name_of(Verdict verdict) {
  return std::array{"flat", "grows", "oom", "broken", "inconclusive"}.at(static_cast<std::size_t>(verdict));
}

/// What one trial shows.
struct Judgement {
  Verdict verdict = Verdict::inconclusive;
  std::string reason;
  std::vector<Finding> findings;
  std::map<Metric, Bytes> peaks;
  std::optional<Bytes> import_bytes;
  std::optional<std::int64_t> steps;
  std::string step;
};

struct RunResult {
  Judgement judgement;
  Trial trial;
  Lock environment;
  int diagnostic_runs = 0;
};

struct Culprit {
  std::string factor;
  std::string good;  // values as in a Point
  std::string bad;
  std::vector<std::string> skipped;
  std::vector<std::string> moved_with;
  Bytes bytes = 0;
  int group = 1;
  Finding finding;
};

enum class Outcome : std::uint8_t { found, confounded, workload, reversed, no_difference, inconclusive };

constexpr std::string_view name_of(Outcome outcome) {
  constexpr std::array names{"found", "confounded", "workload", "reversed", "no-difference", "inconclusive"};
  return names.at(static_cast<std::size_t>(outcome));
}

struct Conclusion {
  Outcome outcome = Outcome::inconclusive;
  std::string reason;
  std::vector<Culprit> culprits;
  std::vector<Culprit> suspects;  // changes that could not be told apart
  std::vector<std::string> cleared;
  std::vector<std::string> not_tested;
  std::optional<Point> without_culprits;  // the bad end with the culprits reverted, when that was good
};

/// One line of a bisect's evidence.
struct TrialSummary {
  std::string environment;
  std::string result;  // "good", "bad" or "skipped"
  std::string detail;
  std::optional<std::int64_t> trial;
  bool cached = false;
};

struct BisectResult {
  Conclusion conclusion;
  std::optional<Finding> finding;
  std::vector<TrialSummary> evidence;
  int trials = 0;
  int trials_cached = 0;
  int diagnostic_runs = 0;
  std::optional<std::int64_t> steps;
  Seconds seconds = 0;
  std::string log_tail;  // of an end that broke
  std::filesystem::path log;
  Lock good;
  Lock bad;
};

/// Where long work says what it is doing.
class Progress {
 public:
  virtual ~Progress() = default;

  /// What is going on now; the next call replaces it.
  virtual void activity(const std::string& text) = 0;

  /// Something that stays true.
  virtual void note(const std::string& text) = 0;
};

}  // namespace membisect
