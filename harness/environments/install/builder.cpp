#include "harness/environments/install/builder.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/environments/install/bytecode.hpp"
#include "harness/environments/install/cache_upkeep.hpp"
#include "harness/environments/install/free_space.hpp"
#include "harness/environments/install/micromamba.hpp"
#include "harness/environments/install/package_links.hpp"
#include "harness/util/cache_entry.hpp"
#include "harness/util/digest.hpp"
#include "model/version.hpp"

namespace membisect {
namespace {

std::string conda_listing(const ResolvedEnv& environment) {
  std::set<std::string> lines;
  for (const CondaPackage& package : environment.conda) {
    lines.insert(fmt::format("{} {} {} {}", package.name, package.version, package.build, package.md5));
  }
  return fmt::format("{}\n", fmt::join(lines, "\n"));
}

fs::path prefix_of(const fs::path& python) { return python.parent_path().parent_path(); }

}  // namespace

std::string software_digest(const ResolvedEnv& environment) {
  std::string content =
      fmt::format("layout 1\n{}\n{}\n{}\n{}", environment.python_version, environment.python.string(),
                  environment.existing_python.string(), conda_listing(environment));
  for (const auto& [name, package] : environment.pip) {
    content += fmt::format("{} {} {} {} {}\n", name, package.version, package.url,
                           package.link_source.string(), package.link_source_stamp);
    content += package.index;
  }
  return digest(content);
}

bool is_built(const ResolvedEnv& environment, const fs::path& cache) {
  if (!environment.existing_python.empty() || is_cached(cache / "envs" / software_digest(environment)))
    return true;
  return environment.pip.empty() && !environment.conda.empty() &&
         is_cached(cache / "conda" / digest(conda_listing(environment)));
}

Builder::Builder(Uv& uv, fs::path cache, fs::path scratch, Progress& progress)
    : uv_(uv), cache_(std::move(cache)), scratch_(std::move(scratch)), progress_(progress) {}

Expected<BuiltEnvironment> Builder::build(const ResolvedEnv& environment, const std::string& label) {
  BuiltEnvironment built{environment.existing_python.empty() ? environment.python
                                                             : environment.existing_python};
  const bool lies_on_users_prefix =
      !environment.existing_python.empty() || (!environment.conda.empty() && !environment.python.empty());
  // Python would otherwise write bytecode into the user's environment.
  if (lies_on_users_prefix) built.variables["PYTHONPYCACHEPREFIX"] = hold_growing_entry(cache_ / "bytecode");
  hold_entry_around(built.python, cache_);
  const bool is_new = !is_built(environment, cache_);

  if (built.python.empty()) {
    const fs::path prefix = cache_ / "conda" / digest(conda_listing(environment));
    const auto made = ensure_cache_entry(prefix, [&] {
      require_space_for(environment, label, uv_, cache_);
      progress_.activity(fmt::format("installing {} ({} conda packages)", label, environment.conda.size()));
      auto installed = micromamba_install(environment.conda, prefix, scratch_);
      if (installed) mend_conda_scripts(prefix);
      return installed;
    });
    if (!made) return failure_of(made);
    built.python = prefix / "bin" / "python";
  }
  if (!environment.conda.empty()) built.variables["CONDA_PREFIX"] = prefix_of(built.python);

  if (environment.existing_python.empty() && (environment.conda.empty() || !environment.pip.empty())) {
    const fs::path venv = cache_ / "envs" / software_digest(environment);
    const auto made = ensure_cache_entry(venv, [&] {
      ResolvedEnv on_top = environment;
      on_top.conda.clear();
      require_space_for(on_top, label, uv_, cache_);
      progress_.activity("installing " + label);
      return fill_venv(environment, built.python, venv);
    });
    if (!made) return failure_of(made);
    built.python = venv / "bin" / "python";
  }
  if (fs::exists(prefix_of(built.python) / "pyvenv.cfg"))
    built.variables["VIRTUAL_ENV"] = prefix_of(built.python);
  if (environment.existing_python.empty()) built.variables["PYTHONNOUSERSITE"] = "1";
  if (is_new) enforce_cache_limit(cache_, progress_);
  return built;
}

Expected<void> Builder::fill_venv(const ResolvedEnv& environment, const fs::path& python,
                                  const fs::path& venv) {
  std::vector<std::string> options;
  if (!environment.conda.empty()) options.emplace_back("--system-site-packages");
  if (auto done = uv_.create_venv(python, venv, options); !done) return done;

  auto from_index = environment.pip;
  std::erase_if(from_index, [](const auto& entry) { return !entry.second.link_source.empty(); });
  {
    // From a mirror without cache headers, two at once would each download and keep their common wheels.
    FileLock alone(cache_ / ".membisect-install.lock");
    alone.lock();
    if (auto done = uv_.install(venv, from_index, environment.torch_backend); !done) return done;
  }

  const fs::path site_packages =
      venv / "lib" / ("python" + major_minor(environment.python_version)) / "site-packages";
  for (const auto& [name, package] : environment.pip) {
    // A layer sees the packages of the prefix beneath it as they are.
    const bool is_beneath = !environment.conda.empty() && is_within(package.link_source, prefix_of(python));
    if (!package.link_source.empty() && !is_beneath)
      link_distribution(package.link_source, venv, site_packages);
  }
  if (environment.image.gives_python) link_unlisted_modules(python, site_packages);
  borrow_bytecode(venv, site_packages.lexically_relative(venv));
  if (!environment.conda.empty()) link_conda_prefix(prefix_of(python), venv);
  return {};
}

}  // namespace membisect
