#include "harness/environments/pythons.hpp"

#include "harness/environments/cache_entry.hpp"
#include "harness/environments/micromamba.hpp"
#include "harness/system/installation.hpp"
#include "model/text.hpp"
#include "model/version.hpp"

namespace membisect {
namespace {

/// pyenv's shims hide from uv every version but the selected one.
std::optional<fs::path> from_pyenv(const std::string& version) {
  const std::string root = environment_variable("PYENV_ROOT");
  std::map<Version, fs::path> matching;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(
           (root.empty() ? expand_home("~/.pyenv") : fs::path(root)) / "versions", absent)) {
    const std::string name = entry.path().filename();
    const auto parsed = Version::parse(name);
    if (parsed && (name + ".").starts_with(version + "."))
      matching[*parsed] = entry.path() / "bin" / "python";
  }
  return matching.empty() ? std::nullopt : std::optional(matching.rbegin()->second);
}

}  // namespace

Pythons::Pythons(Uv& uv, fs::path cache, fs::path scratch, Progress& progress)
    : uv_(uv), cache_(std::move(cache)), scratch_(std::move(scratch)), progress_(progress) {}

std::optional<Interpreter> Pythons::find(const std::string& version) {
  if (const auto known = known_.find(version); known != known_.end()) return known->second;
  std::optional<Interpreter> found;
  if (const auto path = locate(version)) {
    const Output asked =
        run_captured({{*path, "-I", "-B", "-c", "import sys; print(sys.version.split()[0])"}}, 120);
    if (asked.status.succeeded()) adopt(found.emplace(Interpreter{std::string(trimmed(asked.out)), *path}));
  }
  return known_[version] = found;
}

void Pythons::adopt(const Interpreter& interpreter) {
  known_.emplace(interpreter.version, interpreter);
  known_.emplace(major_minor(interpreter.version), interpreter);
}

std::optional<fs::path> Pythons::locate(const std::string& version) {
  if (auto installed = uv_.find_python(version); installed || version.empty()) return installed;
  if (auto installed = from_pyenv(version)) return installed;
  progress_.activity("fetching Python " + version);
  if (auto fetched = from_conda(version)) return fetched;
  return uv_.download_python(version) ? uv_.find_python(version) : std::nullopt;
}

std::optional<fs::path> Pythons::from_conda(const std::string& version) {
  if (!has_micromamba()) return std::nullopt;
  const fs::path prefix = cache_ / "pythons" / version;
  const auto refused = ensure_cache_entry(prefix, [&]() -> std::optional<Unavailable> {
    const auto solved = micromamba_solve({"python=" + version}, CondaBuilds::cpu, scratch_);
    if (const auto* unsolved = std::get_if<Unavailable>(&solved)) return *unsolved;
    return micromamba_install(std::get<0>(solved), prefix, scratch_);
  });
  return refused ? std::nullopt : std::optional(prefix / "bin" / "python");
}

}  // namespace membisect
