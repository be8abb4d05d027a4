#include "harness/environments/install/pythons.hpp"

#include "harness/environments/install/micromamba.hpp"
#include "harness/util/cache_entry.hpp"
#include "harness/util/installation.hpp"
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

std::optional<Interpreter> Pythons::find_near(const std::string& version) {
  const std::string minor = major_minor(version);
  if (!installed(version) && installed(minor)) return find(minor);
  const auto exact = find(version);
  return exact ? exact : find(minor);
}

std::optional<fs::path> Pythons::installed(const std::string& version) {
  if (auto found = uv_.find_python(version); found || version.empty()) return found;
  if (auto found = from_pyenv(version)) return found;
  return is_cached(place_for_entry(cache_ / "pythons" / version)) ? from_conda(version) : std::nullopt;
}

std::optional<fs::path> Pythons::locate(const std::string& version) {
  if (auto found = installed(version); found || version.empty()) return found;
  progress_.activity("fetching Python " + version);
  if (auto fetched = from_conda(version)) return fetched;
  return uv_.download_python(version) ? uv_.find_python(version) : std::nullopt;
}

std::optional<fs::path> Pythons::from_conda(const std::string& version) {
  if (!has_micromamba()) return std::nullopt;
  const fs::path prefix = place_for_entry(cache_ / "pythons" / version);
  const auto made = ensure_cache_entry(prefix, [&]() -> Expected<void> {
    const auto solved = micromamba_solve({"python=" + version}, CondaBuilds::cpu, scratch_);
    if (!solved) return failure_of(solved);
    return micromamba_install(*solved, prefix, scratch_);
  });
  return made ? std::optional(prefix / "bin" / "python") : std::nullopt;
}

}  // namespace membisect
