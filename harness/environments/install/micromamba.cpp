#include "harness/environments/install/micromamba.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "harness/environments/install/installer_output.hpp"
#include "harness/util/installation.hpp"

namespace membisect {
namespace {

using nlohmann::json;

Output run(std::vector<std::string> arguments, const EnvVars& environment = inherited_environment()) {
  const auto program = find_tool("micromamba");
  if (!program)
    throw Failure(
        "micromamba is needed for conda packages and is not on PATH; install it, or use pip packages");
  arguments.insert(arguments.begin(), *program);
  arguments.insert(arguments.end(), {"--json", "--yes"});
  return run_captured({arguments, environment});
}

tl::unexpected<Error> refusal_in(const Output& output) {
  std::string message = output.errors;
  if (const json report = json::parse(output.out, nullptr, false); report.is_object()) {
    for (const json& entry : report.value("log_history", json::array()))
      message += "\n" + entry.value("message", "");
    for (const json& problem : report.value("solver_problems", json::array()))
      message += "\n" + problem.get<std::string>();
  }
  return refusal("micromamba", output.status, message);
}

CondaPackage package_in(const json& record) {
  const auto text = [&](const char* key) {
    return record.contains(key) && record[key].is_string() ? record[key].get<std::string>() : "";
  };
  CondaPackage package{text("name"), text("version"), text("build"), text("url"), text("md5")};
  for (const json& spec : record.value("depends", json::array())) {
    const auto line = spec.get<std::string>();
    package.depends.push_back(line.substr(0, line.find_first_of(" =<>![")));
  }
  return package;
}

/// The list at a JSON pointer in a successful run's report.
json list_in(const Output& output, const char* pointer) {
  const json report = json::parse(output.out, nullptr, false);
  if (!report.is_object()) throw Failure("cannot read what micromamba printed; version 2 or later is needed");
  return report.value(json::json_pointer(pointer), json::array());
}

/// Two installations that extract one package at the same time ruin it for both, despite micromamba's locks.
std::optional<FileLock> lock_package_cache() {
  for (const json& entry : list_in(run({"info"}), "/package cache")) {
    const fs::path folder = entry.get<std::string>();
    std::error_code read_only;
    fs::create_directories(folder, read_only);
    if (access(folder.c_str(), W_OK) != 0) continue;
    // One for each user, since a group may share the folder.
    FileLock alone(folder / ("membisect-" + std::to_string(getuid()) + ".lock"));
    alone.lock();
    return alone;
  }
  return std::nullopt;
}

}  // namespace

bool has_micromamba() { return find_tool("micromamba").has_value(); }

Expected<std::vector<CondaPackage>> micromamba_solve(const std::vector<std::string>& specs,
                                                     CondaBuilds builds, const fs::path& scratch) {
  std::vector<std::string> arguments{"create", "--dry-run", "--prefix", scratch / "unbuilt"};
  arguments.insert(arguments.end(), specs.begin(), specs.end());
  EnvVars environment = inherited_environment();
  if (builds == CondaBuilds::cpu) environment.emplace("CONDA_OVERRIDE_CUDA", "");
  // As if the driver were new enough for any; whether it is, is checked afterwards.
  if (builds == CondaBuilds::cuda) environment.emplace("CONDA_OVERRIDE_CUDA", "99");
  const Output output = run(arguments, environment);
  if (!output.status.succeeded()) return refusal_in(output);
  std::vector<CondaPackage> packages;
  for (const json& record : list_in(output, "/actions/LINK")) packages.push_back(package_in(record));
  return packages;
}

Expected<void> micromamba_install(const std::vector<CondaPackage>& packages, const fs::path& prefix,
                                  const fs::path& scratch) {
  std::string listing = "@EXPLICIT\n";
  for (const CondaPackage& package : packages)
    listing += package.url + (package.md5.empty() ? "" : "#" + package.md5) + "\n";
  write_file(scratch / "explicit.txt", listing);
  EnvVars environment = inherited_environment();
  environment["MAMBA_REGISTER_ENVS"] = "false";  // a cache entry has no place in `conda env list`
  const auto alone = lock_package_cache();
  const Output output =
      run({"create", "--no-pyc", "--prefix", prefix, "--file", scratch / "explicit.txt"}, environment);
  if (!output.status.succeeded()) return refusal_in(output);
  return {};
}

std::vector<std::string> micromamba_versions(const std::string& package) {
  const Output output = run({"search", package});
  if (!output.status.succeeded())
    throw Failure("micromamba cannot list " + package + ":\n" + refusal_in(output).value().why);
  std::set<std::string> versions;
  for (const json& record : list_in(output, "/result/pkgs")) versions.insert(record.value("version", ""));
  return {versions.begin(), versions.end()};
}

void micromamba_clear_downloads() {
  if (const Output output = run({"clean", "--all"}); !output.status.succeeded())
    throw Failure("micromamba could not clear its cache; delete the folder that micromamba info names:\n" +
                  refusal_in(output).value().why);
}

CondaPackage parse_conda_record(std::string_view text) {
  const json record = json::parse(text, nullptr, false);
  return record.is_object() ? package_in(record) : CondaPackage{};
}

}  // namespace membisect
