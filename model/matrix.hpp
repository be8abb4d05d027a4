#pragma once

#include "model/results.hpp"

namespace membisect {

/// Names one history. Real and virtual GPUs never share one.
struct CellKey {
  std::string workload;
  std::string env;
  bool is_virtual = false;

  bool operator==(const CellKey&) const = default;
};

/// One metric on one night.
struct Figure {
  Metric metric = Metric::host_heap;
  std::optional<Bytes> peak;  // without what imports cost
  Bytes spread = 0;           // between the peaks of the night's two trials
  Bytes leak = 0;             // a step, or a second where there are no steps
  Bytes leaked = 0;
};

/// One run of the matrix, in one cell. It needs no series.
struct CellRun {
  std::string id;
  std::string time;  // UTC, as in RFC 3339
  Verdict verdict = Verdict::broken;
  std::string reason;
  std::optional<std::int64_t> steps;
  Seconds seconds = 0;
  std::vector<Figure> figures;
  std::string environment;  // the digest of its environment; empty when there was none
  std::string rev;          // empty outside git
  std::string setup;        // a digest of the command and its limits
  Origin origin;
  std::string log_tail;
  bool is_accepted = false;
  std::optional<std::int64_t> bisect;
  std::string bisect_note;  // why there is none, or what it could not vary

  [[nodiscard]] bool is_measured() const { return verdict <= Verdict::oom; }
  [[nodiscard]] std::string day() const { return time.substr(0, time.find('T')); }

  [[nodiscard]] std::optional<Bytes> peak(Metric metric) const {
    for (const Figure& figure : figures) {
      if (figure.metric == metric) return figure.peak;
    }
    return std::nullopt;
  }
};

enum class Status : std::uint8_t {
  passed,
  baseline,
  cured,
  regressed,
  known,
  broken,
  inconclusive,
  no_baseline,
  missing
};

constexpr std::string_view name_of(Status status) {
  constexpr std::array names{"passed", "baseline",     "cured",       "regressed", "known",
                             "broken", "inconclusive", "no-baseline", "missing"};
  return names.at(static_cast<std::size_t>(status));
}

constexpr bool is_pass(Status status) { return status <= Status::cured; }
constexpr bool is_regression(Status status) { return status == Status::regressed || status == Status::known; }

enum class Harm : std::uint8_t { oom, leak, peak };

constexpr std::string_view name_of(Harm harm) {
  return std::array{"oom", "leak", "peak"}.at(static_cast<std::size_t>(harm));
}

/// How one night is worse than another.
struct Excess {
  Harm harm = Harm::peak;
  Metric metric = Metric::host_heap;  // none of these says anything of an OOM
  Bytes before = 0;
  Bytes now = 0;
};

/// Nights are given by their place in the cell's history.
struct Regression {
  Excess excess;
  std::size_t reference = 0;  // the baseline, or the night of the regression that this one comes on top of
  std::size_t last_good = 0;
  std::size_t changed = 0;
  std::size_t noticed = 0;
  bool is_creep = false;
  std::optional<std::size_t> bisected;
};

/// What a cell's history says.
struct CellState {
  Status status = Status::missing;  // of its last night
  std::string reason;
  std::optional<std::size_t> baseline;
  std::optional<Regression> regression;  // the latest that is open, or the one that the last night cured
  std::map<Metric, Bytes> trial_spec;    // the peaks up to which a night passes
  std::vector<Status> statuses;          // of each night
};

/// A factor that differs between two nights, with its values as a person would write them.
struct Change {
  std::string factor;
  std::string before;
  std::string after;
};

struct CellReport {
  CellKey cell_key;
  std::string id;
  std::vector<CellRun> cell_runs;
  CellState cell_state;
  std::optional<ResolvedEnv> environment;  // of the last night
  std::vector<Change> changes;             // since the last good night, or since the night before a cure
  std::optional<std::int64_t> bisect;
  std::string bisect_document;
  std::string bundle;  // from the report's folder

  /// Null when the cell is missing, whatever earlier nights it has.
  [[nodiscard]] const CellRun* latest() const {
    return cell_state.status == Status::missing ? nullptr : &cell_runs.back();
  }
};

/// What a run of the matrix would do in one cell.
struct CellPlan {
  CellKey cell_key;
  std::string id;
  std::vector<std::string> labels;  // of the CI runner that it needs
  std::optional<ResolvedEnv> environment;
  std::string runner;
  std::string problem;
  std::optional<Bytes> download;  // beyond the cells before it
  std::optional<Seconds> seconds;
  std::string baseline;  // its time
};

}  // namespace membisect
