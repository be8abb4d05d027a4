#pragma once

#include <string>
#include <vector>

#include "harness/util/files.hpp"
#include "model/units.hpp"

namespace membisect {

/// A path of the host's that a container sees at the same path.
struct Mount {
  fs::path path;
  bool is_writable = false;
};

struct ContainerPlan {
  std::string name;
  std::string image;  // as the engine has it: an id, or Apptainer's file
  std::vector<std::string> command;
  std::vector<Mount> mounts;
  std::vector<std::string> gpus;  // their UUIDs
  bool has_network = false;
  std::string user;  // "uid:gid" inside, for which files belong to the caller outside
  std::vector<std::string> groups;
  Bytes shared_memory = 0;
  std::vector<std::string> options;  // the user's
};

/// The command line with which that engine runs the plan, and removes the container afterwards.
std::vector<std::string> run_arguments(const std::string& engine, ContainerPlan plan);

}  // namespace membisect
