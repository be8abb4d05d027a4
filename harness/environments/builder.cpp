#include "harness/environments/builder.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/environments/bytecode.hpp"
#include "harness/environments/cache_upkeep.hpp"
#include "harness/environments/donor_links.hpp"
#include "harness/environments/free_space.hpp"
#include "harness/environments/micromamba.hpp"
#include "harness/system/cache_entry.hpp"
#include "harness/system/digest.hpp"
#include "model/version.hpp"

namespace membisect {
namespace {

std::string conda_listing(const Lock& lock) {
  std::set<std::string> lines;
  for (const CondaPackage& package : lock.conda) {
    lines.insert(fmt::format("{} {} {} {}", package.name, package.version, package.build, package.md5));
  }
  return fmt::format("{}\n", fmt::join(lines, "\n"));
}

fs::path prefix_of(const fs::path& python) { return python.parent_path().parent_path(); }

}  // namespace

std::string software_digest(const Lock& lock) {
  std::string content = fmt::format("layout 1\n{}\n{}\n{}\n{}", lock.python_version, lock.python.string(),
                                    lock.existing_python.string(), conda_listing(lock));
  for (const auto& [name, package] : lock.pip) {
    content += fmt::format("{} {} {} {} {}\n", name, package.version, package.url, package.donor.string(),
                           package.donor_stamp);
  }
  return digest(content);
}

bool is_built(const Lock& lock, const fs::path& cache) {
  if (!lock.existing_python.empty() || is_cached(cache / "envs" / software_digest(lock))) return true;
  return lock.pip.empty() && !lock.conda.empty() && is_cached(cache / "conda" / digest(conda_listing(lock)));
}

Builder::Builder(Uv& uv, fs::path cache, fs::path scratch, Progress& progress)
    : uv_(uv), cache_(std::move(cache)), scratch_(std::move(scratch)), progress_(progress) {}

OrUnavailable<BuiltEnvironment> Builder::build(const Lock& lock, const std::string& label) {
  BuiltEnvironment built{lock.existing_python.empty() ? lock.python : lock.existing_python};
  const bool lies_on_users_prefix =
      !lock.existing_python.empty() || (!lock.conda.empty() && !lock.python.empty());
  // Python would otherwise write bytecode into the user's environment.
  if (lies_on_users_prefix) built.variables["PYTHONPYCACHEPREFIX"] = hold_growing_entry(cache_ / "bytecode");
  hold_entry_around(built.python, cache_);
  const bool is_new = !is_built(lock, cache_);

  if (built.python.empty()) {
    const fs::path prefix = cache_ / "conda" / digest(conda_listing(lock));
    const auto refused = ensure_cache_entry(prefix, [&] {
      require_space_for(lock, label, uv_, cache_);
      progress_.activity(fmt::format("installing {} ({} conda packages)", label, lock.conda.size()));
      return micromamba_install(lock.conda, prefix, scratch_);
    });
    if (refused) return *refused;
    built.python = prefix / "bin" / "python";
  }
  if (!lock.conda.empty()) built.variables["CONDA_PREFIX"] = prefix_of(built.python);

  if (lock.existing_python.empty() && (lock.conda.empty() || !lock.pip.empty())) {
    const fs::path venv = cache_ / "envs" / software_digest(lock);
    const auto refused = ensure_cache_entry(venv, [&] {
      Lock on_top = lock;
      on_top.conda.clear();
      require_space_for(on_top, label, uv_, cache_);
      progress_.activity("installing " + label);
      return fill_venv(lock, built.python, venv);
    });
    if (refused) return *refused;
    built.python = venv / "bin" / "python";
  }
  if (fs::exists(prefix_of(built.python) / "pyvenv.cfg"))
    built.variables["VIRTUAL_ENV"] = prefix_of(built.python);
  if (lock.existing_python.empty()) built.variables["PYTHONNOUSERSITE"] = "1";
  if (is_new) enforce_cache_limit(cache_, progress_);
  return built;
}

std::optional<Unavailable> Builder::fill_venv(const Lock& lock, const fs::path& python,
                                              const fs::path& venv) {
  std::vector<std::string> options;
  if (!lock.conda.empty()) options.emplace_back("--system-site-packages");
  if (auto refused = uv_.create_venv(python, venv, options)) return refused;

  auto from_index = lock.pip;
  std::erase_if(from_index, [](const auto& entry) { return !entry.second.donor.empty(); });
  if (auto refused = uv_.install(venv, from_index, lock.torch_backend)) return refused;

  const fs::path site_packages =
      venv / "lib" / ("python" + major_minor(lock.python_version)) / "site-packages";
  for (const auto& [name, package] : lock.pip) {
    // A layer sees the packages of the prefix beneath it as they are.
    const bool is_beneath = !lock.conda.empty() && is_within(package.donor, prefix_of(python));
    if (!package.donor.empty() && !is_beneath) link_distribution(package.donor, venv, site_packages);
  }
  borrow_bytecode(venv, site_packages.lexically_relative(venv));
  if (!lock.conda.empty()) link_conda_prefix(prefix_of(python), venv);
  return std::nullopt;
}

}  // namespace membisect
