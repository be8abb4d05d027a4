#include "harness/environments/install/installed.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "harness/environments/install/micromamba.hpp"
#include "harness/util/digest.hpp"
#include "harness/util/process.hpp"
#include "model/errors.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// Sorted, so that two readings of one folder agree.
std::set<fs::path> entries_of(const fs::path& folder) {
  std::error_code absent;
  return {fs::directory_iterator(folder, absent), fs::directory_iterator()};
}

/// Distributions' own packages come without a list; their files go by their top-level names.
std::vector<std::string> unrecorded_files(const fs::path& metadata) {
  const fs::path site = metadata.parent_path();
  const std::string name = metadata.filename();
  const std::string declared =
      try_read_file(metadata / "top_level.txt").value_or(name.substr(0, name.find_first_of("-.")));
  const auto modules = split(declared, '\n');
  std::vector<std::string> files;
  for (const fs::path& entry : entries_of(site)) {
    const std::string top = entry.filename();
    if (entry != metadata && std::ranges::count(modules, top.substr(0, top.find('.'))) == 0) continue;
    if (!fs::is_directory(entry)) files.push_back(top);
    std::error_code not_a_folder;
    for (const auto& inner : fs::recursive_directory_iterator(entry, not_a_folder)) {
      if (!inner.is_directory() && inner.path().extension() != ".pyc")
        files.push_back(inner.path().lexically_relative(site));
    }
  }
  return files;
}

std::set<std::string> modules_of(const fs::path& metadata) {
  std::set<std::string> modules;
  for (const std::string& file : recorded_files(metadata)) {
    if (file.ends_with(".py") || file.ends_with(".so"))
      modules.insert(file.substr(0, file.find_first_of("/.")));
  }
  modules.erase("");
  return modules;
}

void read_distribution(const fs::path& metadata, Installed& installed) {
  auto text = try_read_file(metadata / "METADATA");
  if (!text) text = try_read_file(fs::is_directory(metadata) ? metadata / "PKG-INFO" : metadata);
  if (!text) return;
  Distribution distribution{.metadata = metadata, .modules = modules_of(metadata)};
  std::string name;
  for (const std::string_view line : split(*text, '\n')) {
    if (line.empty() || line == "\r") break;  // the description follows the headers
    const std::string value(trimmed(line.substr(line.find(':') + 1)));
    if (line.starts_with("Name:")) name = package_factor(value);
    if (line.starts_with("Version:")) distribution.version = value;
    if (line.starts_with("Requires-Dist:") && !contains(value, "extra =="))
      distribution.requirements.push_back(value);
  }
  const std::string installer(trimmed(try_read_file(metadata / "INSTALLER").value_or("")));
  distribution.from_conda = !installed.conda.empty() && installer != "pip" && installer != "uv";
  const auto origin =
      nlohmann::json::parse(try_read_file(metadata / "direct_url.json").value_or("{}"), nullptr, false);
  if (origin.is_object() && origin.contains("url")) {
    distribution.url = origin.value("url", "");
    if (origin.contains("vcs_info")) distribution.url += "@" + origin["vcs_info"].value("commit_id", "");
  }
  // The first on sys.path is the one that Python imports.
  if (!name.empty() && !distribution.version.empty()) installed.distributions.emplace(name, distribution);
}

std::string stamp_of(const fs::path& metadata) {
  std::string stamps;
  for (const std::string& file : recorded_files(metadata)) {
    std::error_code absent;
    stamps +=
        std::to_string(fs::last_write_time(metadata.parent_path() / file, absent).time_since_epoch().count());
  }
  return digest(stamps);
}

/// "nvidia-cublas" and "12" for nvidia-cublas-cu12. From CUDA 13 on, most wheels have no such ending.
std::pair<std::string, std::string> library_and_cuda_of(const std::string& wheel) {
  const std::size_t ending = wheel.rfind("-cu1");
  if (ending == std::string::npos) return {wheel, ""};
  return {wheel.substr(0, ending), wheel.substr(ending + 3)};
}

/// When torch moves to another CUDA, pip leaves the wheels of the old one, which torch no longer loads.
void leave_out_replaced_wheels(Installed& installed) {
  if (!installed.distributions.contains("torch")) return;
  std::string own_cuda;
  for (const std::string& requirement : installed.distributions.at("torch").requirements) {
    const std::string wheel = required_factor(requirement);
    if (nvidia_wheel_factor(wheel)) own_cuda = std::max(own_cuda, library_and_cuda_of(wheel).second);
  }
  const auto is_torchs = [&](const std::string& cuda) {
    return cuda.empty() ? own_cuda >= "13" : cuda == own_cuda;
  };
  std::set<std::string> loaded;
  for (const auto& [wheel, distribution] : installed.distributions) {
    if (const auto [library, cuda] = library_and_cuda_of(wheel);
        nvidia_wheel_factor(wheel) && is_torchs(cuda))
      loaded.insert(library);
  }
  std::erase_if(installed.distributions, [&](const auto& entry) {
    const auto [library, cuda] = library_and_cuda_of(entry.first);
    return loaded.contains(library) && !is_torchs(cuda);
  });
}

}  // namespace

Installed read_installed(const fs::path& python) {
  const char* query =
      "import sys; print('', sys.version.split()[0], sys.executable, sys.prefix, *sys.path[1:], sep='\\0', "
      "end='\\0')";
  const Output asked = run_captured({{python, "-B", "-E", "-c", query}}, 120);
  const auto fields = split(asked.out, '\0');
  if (!asked.status.succeeded() || fields.size() < 5) {
    throw UsageError(
        fmt::format("{} does not run as Python 3 ({}); mend that environment, or name its packages instead",
                    python.string(), last_lines(asked.errors, 1)));
  }
  Installed installed{.python_version = std::string(fields[1]), .python = fields[2]};
  for (const fs::path& record : entries_of(fs::path(fields[3]) / "conda-meta")) {
    if (record.extension() == ".json")
      installed.conda.push_back(parse_conda_record(read_file_if_exists(record).value_or("")));
  }
  std::erase_if(installed.conda, [](const CondaPackage& package) { return package.name.empty(); });
  for (std::size_t at = 4; at < fields.size(); ++at) {
    for (const fs::path& entry : entries_of(fields[at])) {
      if (entry.extension() == ".dist-info" || entry.extension() == ".egg-info")
        read_distribution(entry, installed);
    }
  }
  leave_out_replaced_wheels(installed);
  return installed;
}

ResolvedEnv environment_of(const Installed& installed) {
  ResolvedEnv environment{.python_version = installed.python_version,
                          .python = installed.python,
                          .conda = installed.conda,
                          .existing_python = installed.python};
  for (const auto& [name, distribution] : installed.distributions) {
    if (distribution.from_conda) continue;
    environment.pip[name] = {distribution.version, distribution.url, distribution.metadata,
                             stamp_of(distribution.metadata)};
  }
  return environment;
}

std::set<std::string> dependencies_in(const Installed& installed) {
  std::set<std::string> factors;
  for (const CondaPackage& package : installed.conda) {
    for (const std::string& name : package.depends) factors.insert(package_factor(name));
  }
  for (const auto& [name, distribution] : installed.distributions) {
    for (const std::string& requirement : distribution.requirements)
      factors.insert(required_factor(requirement));
  }
  return factors;
}

std::vector<std::string> recorded_files(const fs::path& metadata) {
  if (!fs::exists(metadata / "RECORD")) return unrecorded_files(metadata);
  std::vector<std::string> files;
  const std::string record = read_file(metadata / "RECORD");
  for (std::string_view line : split(record, '\n')) {
    // path,hash,size: only the path can hold a comma, and is then quoted.
    for (int field = 0; field < 2; ++field) line = line.substr(0, line.rfind(','));
    if (line.size() > 2 && line.starts_with('"')) line = line.substr(1, line.size() - 2);
    if (!trimmed(line).empty() && !contains(line, "__pycache__/")) files.emplace_back(line);
  }
  return files;
}

std::string required_factor(std::string_view requirement) {
  return package_factor(requirement.substr(0, requirement.find_first_of(" \t=<>!~[;@(")));
}

}  // namespace membisect
