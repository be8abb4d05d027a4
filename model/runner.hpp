#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/units.hpp"

namespace membisect {

enum class RunnerKind : std::uint8_t { local, ssh, slurm };

/// Some of a runner's machines, all with the same cards, and how to ask Slurm for them.
struct NodeClass {
  std::string gpu;  // empty for whichever machine the runner gives by default
  int gpus = 1;
  std::string driver;
  bool is_virtual = false;
  std::string gres;  // without the count
  std::string constraint;
  std::string partition;
};

/// Somewhere that trials can run: a [runner.NAME] of membisect.toml.
struct Runner {
  std::string name = "local";
  RunnerKind kind = RunnerKind::local;
  std::string host;       // as ssh knows it; for Slurm, the login node unless that is this machine
  std::string container;  // an engine or "none"; empty for any engine, and only when an ENV has an image
  std::string image;      // for an ENV that has none
  std::string cache;
  std::string setup;  // shell commands that make Slurm or the engine available
  std::string partition;
  int jobs = 0;  // side by side; 0 for the default
  int retries = 5;
  Seconds patience = 600;  // with a host that has stopped answering
  std::vector<std::string> exclude;
  std::vector<std::string> ssh_options;
  std::vector<std::string> sbatch_options;
  std::vector<std::string> container_options;
  std::vector<NodeClass> nodes;
  bool is_fallback = false;  // this machine, where the configuration lists only others

  /// Whether it sees this machine's files at their own paths.
  [[nodiscard]] bool shares_files() const { return host.empty(); }

  [[nodiscard]] bool always_uses_containers() const { return !container.empty() && container != "none"; }
};

}  // namespace membisect
