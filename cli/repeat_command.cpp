#include "cli/repeat_command.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace membisect {
namespace {

/// A bundle hides the project's folder, so paths in it start from where the command is given.
std::string made_relative(const std::string& value, const Config& config) {
  const fs::path here = fs::current_path();
  const fs::path project =
      config.file.empty() ? here : fs::absolute(config.file).lexically_normal().parent_path();
  if (!value.starts_with('/') || (!is_within(value, here) && !is_within(value, project))) return value;
  return "./" + fs::path(value).lexically_relative(here).string();
}

}  // namespace

std::vector<std::string> command_to_repeat(const TrialOptions& arguments, const Config& config,
                                           std::vector<std::string> words) {
  for (const auto& [name, value] : arguments.bisect_options) {
    if (name == "--json" || name == "--out" || name == "--state") continue;
    words.push_back(value && value->starts_with('-') ? name + "=" + *value : name);
    if (value && !value->starts_with('-')) words.push_back(made_relative(*value, config));
  }
  if (!arguments.command.empty()) {
    words.emplace_back("--");
    words.insert(words.end(), arguments.command.begin(), arguments.command.end());
  } else if (arguments.workload.empty()) {
    // Another may be the default by then.
    words.insert(words.end(), {"--workload", config.default_workload.empty() ? config.workloads.begin()->first
                                                                             : config.default_workload});
  }
  return words;
}

std::vector<std::string> command_to_repeat(TrialOptions arguments, const Config& config,
                                           const std::string& workload, const BisectOptions& options) {
  std::vector<GivenOption> chosen{
      {"--good", options.good.label}, {"--bad", options.bad.label}, {"--workload", workload}};
  const auto add = [&](const char* name, const auto& number) {
    if (number) chosen.push_back({name, fmt::format("{:.0f}", std::ceil(static_cast<double>(*number)))});
  };
  add("--steps", options.trial_spec.steps);
  add("--duration", options.trial_spec.duration);
  add("--timeout", options.trial_spec.timeout);
  if (options.metric) chosen.push_back({"--metric", std::string(name_of(*options.metric))});
  if (options.peak_gap > 0) chosen.push_back({"--peak-gap", std::to_string(options.peak_gap)});
  chosen.push_back({options.gpus == GpuChoice::virtual_only ? "--virtual" : "--real"});
  std::erase_if(arguments.bisect_options, [&](const GivenOption& given) {
    return given.name == "--real" || std::ranges::count(chosen, given.name, &GivenOption::name) > 0;
  });
  chosen.insert(chosen.end(), arguments.bisect_options.begin(), arguments.bisect_options.end());
  arguments.bisect_options = chosen;
  arguments.workload = workload;
  return command_to_repeat(arguments, config);
}

}  // namespace membisect
