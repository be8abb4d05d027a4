#include "harness/environments/install/uv.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <regex>

#include "harness/environments/install/installed.hpp"
#include "harness/environments/install/installer_output.hpp"
#include "harness/util/installation.hpp"
#include "harness/util/ownership.hpp"

namespace membisect {
namespace {

Expected<void> outcome_of(const Output& output) {
  if (output.status.succeeded()) return {};
  return refusal("uv", output.status, output.errors);
}

std::map<std::string, PipPackage> parse_pins(std::string_view text) {
  std::map<std::string, PipPackage> packages;
  for (const std::string_view line : split(text, '\n')) {
    if (line.empty() || std::isalnum(static_cast<unsigned char>(line[0])) == 0) continue;
    const std::string_view rest = line.substr(line.find_first_of("=@") + 1);
    const bool is_version = rest.starts_with('=');
    const std::string value(split(trimmed(rest.substr(1)), ' ')[0]);
    packages[required_factor(line)] = is_version ? PipPackage{.version = value} : PipPackage{.url = value};
  }
  return packages;
}

std::string pin_of(const std::string& name, const PipPackage& package) {
  return package.url.empty() ? name + "==" + package.version : name + " @ " + package.url;
}

StringMap without_settings(EnvVars environment) {
  std::erase_if(environment, [](const auto& entry) {
    return entry.first.starts_with("UV_") && entry.first != "UV_CACHE_DIR";
  });
  environment["UV_NO_CONFIG"] = "1";
  return environment;
}

}  // namespace

Uv::Uv(fs::path scratch, std::vector<std::string> index_options)
    : scratch_(std::move(scratch)), index_options_(std::move(index_options)) {}

Output Uv::run(std::vector<std::string> arguments, const EnvVars& environment) {
  const auto program = find_tool("uv");
  if (!program)
    throw Failure("uv is needed to build environments and is not on PATH; install it with: pipx install uv");
  arguments.insert(arguments.begin(), {*program, "--color", "never", "--no-progress"});
  return run_captured({arguments, environment});
}

Indexes Uv::ask_indexes(const EnvVars& environment) {
  write_file(scratch_ / "nothing.in", "");
  std::vector<std::string> arguments{"pip",         "compile",          scratch_ / "nothing.in",
                                     "--no-header", "--emit-index-url", "--emit-find-links"};
  if (!some_python_.empty()) arguments.insert(arguments.end(), {"--python", some_python_});
  const Output output = run(arguments, environment);
  if (const auto done = outcome_of(output); !done)
    throw UsageError("uv cannot use its settings; correct them:\n" + done.error().why);
  const auto lines = split(output.out, '\n');
  Indexes found;
  apply_index_options(found, {lines.begin(), lines.end()});
  return found;
}

const Indexes& Uv::indexes() {
  if (indexes_) return *indexes_;
  environment_ = inherited_environment();
  Indexes own = ask_indexes(environment_);
  Indexes added = pip_indexes();
  if (added != Indexes{} && own != ask_indexes(without_settings(environment_))) added = {};
  apply_index_options(added, index_options_);
  if (added != Indexes{}) {
    const auto prepend = [&](const char* name, std::vector<std::string> values, const char* separator) {
      if (values.empty()) return;
      if (environment_.contains(name)) values.push_back(environment_[name]);
      environment_[name] = join(values, separator);
    };
    if (!added.main.empty()) environment_["UV_DEFAULT_INDEX"] = added.main;
    prepend("UV_INDEX", added.extra, " ");
    prepend("UV_FIND_LINKS", added.find_links, ",");
    own = ask_indexes(environment_);
  }
  return indexes_.emplace(own);
}

void Uv::add_index_option(const std::string& line) {
  index_options_.insert(index_options_.begin(), line);
  indexes_.reset();
}

std::optional<std::string> Uv::list_files(const ResolvedEnv& environment) {
  std::vector<std::string> pins;
  pins.reserve(environment.pip.size());
  for (const auto& [name, package] : environment.pip) pins.push_back(pin_of(name, package));
  write_file(scratch_ / "files.in", join(pins, "\n") + "\n");
  std::vector<std::string> arguments{"pip",
                                     "compile",
                                     scratch_ / "files.in",
                                     "--no-deps",
                                     "--format=pylock.toml",
                                     "--python-version",
                                     environment.python_version};
  if (!environment.torch_backend.empty()) arguments.push_back("--torch-backend=" + environment.torch_backend);
  const Output output = run_with_indexes(arguments);
  return output.status.succeeded() ? std::optional(output.out) : std::nullopt;
}

std::vector<std::string> Uv::portable_options() {
  const Indexes own = indexes();
  std::vector<std::string> lines;
  if (own.main != ask_indexes(without_settings(environment_)).main)
    lines.push_back("--index-url " + own.main);
  for (const std::string& url : own.extra) lines.push_back("--extra-index-url " + url);
  for (const std::string& url : own.find_links) lines.push_back("--find-links " + url);
  return lines;
}

Output Uv::run_with_indexes(const std::vector<std::string>& arguments) {
  indexes();
  return run(arguments, environment_);
}

Expected<std::map<std::string, PipPackage>> Uv::resolve(const PipProblem& problem) {
  std::string preferred;
  for (const auto& [name, version] : problem.preferred) preferred += fmt::format("{}=={}\n", name, version);
  std::string overrides;
  for (const std::string& name : problem.provided)
    overrides += fmt::format("{} ; sys_platform == 'provided'\n", name);
  write_file(scratch_ / "requirements.in", join(problem.requirements, "\n") + "\n");
  write_file(scratch_ / "overrides.txt", overrides);
  // uv keeps the versions in an existing output file where it can.
  write_file(scratch_ / "pins.txt", preferred);
  // By descriptor, because uv splits the value of --override at spaces.
  const Descriptor folder(scratch_, O_PATH);
  const std::string overrides_file = fmt::format("/proc/{}/fd/{}/overrides.txt", getpid(), folder.number());
  std::vector<std::string> arguments{"pip",
                                     "compile",
                                     scratch_ / "requirements.in",
                                     "--output-file",
                                     scratch_ / "pins.txt",
                                     "--no-header",
                                     "--annotation-style=line",
                                     "--python-version",
                                     problem.python_version};
  if (problem.is_wheels_alone) arguments.insert(arguments.end(), {"--no-deps", "--only-binary=:all:"});
  if (!overrides.empty()) arguments.insert(arguments.end(), {"--override", overrides_file});
  if (!problem.torch_backend.empty()) arguments.push_back("--torch-backend=" + problem.torch_backend);
  if (!problem.python.empty()) arguments.insert(arguments.end(), {"--python", problem.python});
  if (auto done = outcome_of(run_with_indexes(arguments)); !done) return failure_of(done);
  return parse_pins(read_file(scratch_ / "pins.txt"));
}

std::multimap<std::string, std::string> Uv::dependents() const {
  constexpr std::string_view mark = "# via ";
  std::multimap<std::string, std::string> all;
  const std::string pins = read_file(scratch_ / "pins.txt");
  for (const std::string_view line : split(pins, '\n')) {
    const std::size_t at = line.find(mark);
    if (at == std::string_view::npos) continue;
    for (const std::string_view dependent : split(line.substr(at + mark.size()), ',')) {
      if (!trimmed(dependent).starts_with('-'))
        all.emplace(required_factor(line), required_factor(trimmed(dependent)));
    }
  }
  return all;
}

Expected<void> Uv::create_venv(const fs::path& python, const fs::path& folder,
                               const std::vector<std::string>& options) {
  some_python_ = python;
  std::vector<std::string> arguments{"venv", "--no-project", "--python", python, folder};
  arguments.insert(arguments.end(), options.begin(), options.end());
  return outcome_of(run(arguments));
}

Expected<void> Uv::install(const fs::path& venv, const std::map<std::string, PipPackage>& packages,
                           const std::string& torch_backend) {
  std::vector<std::string> arguments{"pip", "install", "--no-deps", "--python", venv / "bin" / "python"};
  if (!torch_backend.empty()) arguments.push_back("--torch-backend=" + torch_backend);
  std::vector<std::string> pins;
  for (const auto& [name, package] : packages) {
    std::vector<std::string> dated = arguments;
    dated.insert(dated.end(), {"--exclude-newer", package.built_as_of, pin_of(name, package)});
    // Today's tools get their turn where the index has no dates, or this Python is too new for the old ones.
    if (package.built_as_of.empty() || !run_with_indexes(dated).status.succeeded())
      pins.push_back(dated.back());
  }
  if (pins.empty()) return {};
  arguments.insert(arguments.end(), pins.begin(), pins.end());
  return outcome_of(run_with_indexes(arguments));
}

std::optional<fs::path> Uv::find_python(const std::string& version) {
  std::vector<std::string> arguments{"python", "find", "--system", "--no-project", "--no-python-downloads"};
  arguments.push_back(version.empty() ? ">=3.8" : version);
  const Output output = run(arguments);
  return output.status.succeeded() ? std::optional<fs::path>(trimmed(output.out)) : std::nullopt;
}

std::optional<fs::path> Uv::cache_folder() {
  const Output output = run({"cache", "dir"});
  return output.status.succeeded() ? std::optional(fs::absolute(trimmed(output.out))) : std::nullopt;
}

void Uv::check_downloads_are_alone() {
  static const std::regex uvs_own(R"([a-z-]+-v\d+|CACHEDIR\.TAG|\.gitignore|\.git|\.lock|\.tmp.*)");
  const auto folder = cache_folder();
  if (!folder) return;
  for (const fs::path& child : children_of(*folder)) {
    if (std::regex_match(child.filename().string(), uvs_own)) continue;
    throw UsageError(
        fmt::format("--downloads: uv would remove {} with its cache; move that away, or give UV_CACHE_DIR a "
                    "folder of its own",
                    child.string()));
  }
}

void Uv::clear_downloads() {
  if (const auto done = outcome_of(run({"cache", "clean"})); !done)
    throw Failure("uv could not clear its cache:\n" + done.error().why);
}

bool Uv::download_python(const std::string& version) {
  return run({"python", "install", "--no-bin", version}).status.succeeded();
}

}  // namespace membisect
