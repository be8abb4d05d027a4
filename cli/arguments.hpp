#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bisect/search_options.hpp"
#include "cli/matrix_arguments.hpp"
#include "harness/gpu/placement.hpp"
#include "model/finding.hpp"
#include "model/trial.hpp"

namespace membisect {

enum class Subcommand : std::uint8_t {
  bisect,
  run,
  report,
  env_show,
  doctor,
  record,
  inspect,
  matrix,
  reduce,
  env_list,
  env_prune,
  init
};

struct GivenOption {
  std::string name;
  std::optional<std::string> value;  // none for a flag
};

struct Arguments {
  Subcommand subcommand = Subcommand::bisect;
  std::vector<GivenOption> bisect_options;  // as they were given: all that `bisect` has too
  bool json = false;
  std::string config;
  std::string state = ".membisect";

  std::string workload;
  std::vector<std::string> command;
  Limits limits;
  bool no_diagnose = false;
  std::string runner;
  bool network = false;
  std::vector<std::string> keep_writes;
  GpuChoice gpus = GpuChoice::real_if_there;

  std::string good;
  std::string bad;
  std::optional<Metric> metric;
  Bytes peak_gap = 0;
  bool fresh = false;
  std::vector<std::string> images;
  SearchOptions search;
  bool dry_run = false;
  bool no_reduce = false;
  Seconds reduce_budget = 300;
  bool unconfined = false;
  std::string out;

  MatrixArguments matrix;

  std::string environment;
  Bytes min_growth = mib;
  bool in_place = false;

  std::string file;  // to record into, or to inspect
  std::string against;
  std::string columns;

  std::optional<std::int64_t> id;
  bool offline = false;
  bool containerfile = false;
  bool resolves = false;
  bool trusts_urls = false;

  std::optional<Bytes> prune_to;
  std::optional<std::int64_t> unused_days;
  bool prunes_downloads = false;
};

/// Nothing when the help, the version or a completion was asked for, and has been printed.
std::optional<Arguments> parse_arguments(std::vector<std::string> words);

/// Known apart from parsing, because it also changes the exit code of a usage error.
bool asks_for_git_bisect(const std::vector<std::string>& words);

}  // namespace membisect
