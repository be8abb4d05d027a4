#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "model/environment.hpp"
#include "model/runner.hpp"

namespace membisect {

/// The contents of membisect.toml.
struct Config {
  std::filesystem::path file;  // empty when there is none
  std::map<std::string, EnvSpec> environments;
  std::map<std::string, std::string> unusable_environments;  // and why: reported only when one is asked for
  std::map<std::string, Workload> workloads;
  std::string default_workload;
  std::vector<Runner> runners;  // in the order of the file
  std::vector<std::vector<std::string>> image_orders;
};

Config read_config(const std::filesystem::path& file);

/// The nearest membisect.toml at or above `folder`, or an empty configuration.
Config find_config(const std::filesystem::path& folder);

}  // namespace membisect
