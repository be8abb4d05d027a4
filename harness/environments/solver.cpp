#include "harness/environments/solver.hpp"

#include <algorithm>

#include "harness/environments/conda_solver.hpp"
#include "model/text.hpp"
#include "model/version.hpp"

namespace membisect {
namespace {

bool is_pip_value(const std::string& value) { return !value.empty() && !value.starts_with(conda_mark); }

/// Editable installs and builds such as 2.5.1+cu124, which the index cannot be expected to know.
bool is_local(const std::string& value) { return contains(value, "@") || contains(value, "+"); }

/// Whether the wish asks for just the conda packages that `base` has.
bool has_same_conda(const Wish& wish, const Lock& base) {
  const Point has = point_of({.python_version = base.python_version, .conda = base.conda});
  const auto differing = differing_factors(has, wish.preferred);
  return wish.python == base.python_version &&
         std::ranges::all_of(wish.conda,
                             [&](const auto& entry) { return wish.preferred.contains(entry.first); }) &&
         std::ranges::all_of(differing, [&](const std::string& factor) {
           return is_pip_value(value_in(wish.preferred, factor));
         });
}

/// The names that pip knows a conda package by, where they differ in a regular way.
std::string pip_name(const CondaPackage& package) {
  std::string name = package_factor(package.name);
  if (name.ends_with("-base")) name.resize(name.size() - std::string_view("-base").size());
  return name.starts_with("python-") && name != "python-dateutil"
             ? name.substr(std::string_view("python-").size())
             : name;
}

}  // namespace

Solver::Solver(Uv& uv, Pythons& pythons, std::vector<std::string> requirements, fs::path scratch)
    : uv_(uv), pythons_(pythons), requirements_(std::move(requirements)), scratch_(std::move(scratch)) {}

OrUnavailable<Lock> Solver::solve(const Wish& wish) {
  // Venvs came with setuptools until Python 3.12, so many older releases import its pkg_resources without
  // asking for it. Without this they would all be untestable. Releases of setuptools from 81 on are dropping
  // that module.
  const std::string seed = "setuptools";
  const bool is_named = wish.pip.contains(seed) || wish.conda.contains(seed) ||
                        std::ranges::count(requirements_, seed, required_factor) > 0;
  if (is_named || !can_seed_) return solve_exactly(wish);
  const std::string held = value_in(wish.preferred, seed);
  Wish seeded = wish;
  if (wish.conda.empty()) seeded.pip[seed] = held.empty() ? seed + "<81" : seed;
  if (!wish.conda.empty() && wish.preferred.empty()) seeded.conda[seed] = seed + "<81";
  if (auto lock = solve_exactly(seeded); std::holds_alternative<Lock>(lock) || seeded == wish) return lock;
  auto lock = solve_exactly(wish);
  // Where it is the seed that stands in the way, later environments go without too, so that they stay
  // comparable.
  can_seed_ = std::holds_alternative<Unavailable>(lock) || !held.empty();
  return lock;
}

OrUnavailable<Lock> Solver::solve_exactly(const Wish& wish) {
  Lock lock;
  if (auto refused = choose_base(wish, lock)) return *refused;
  const auto beneath = std::exchange(lock.pip, {});
  if (auto refused = add_pip_packages(wish, lock)) return *refused;
  // A layer cannot hide a package of the prefix beneath it, so conda must then build one without.
  if (std::ranges::any_of(beneath, [&](const auto& entry) { return !lock.pip.contains(entry.first); }))
    lock.python.clear();
  return lock;
}

std::optional<Unavailable> Solver::choose_base(const Wish& wish, Lock& lock) {
  if (wish.conda.empty()) {
    const auto interpreter = pythons_.find(wish.python);
    if (!interpreter) {
      return Unavailable{"Python " + wish.python +
                         " is not installed and could not be fetched; install it, or micromamba"};
    }
    lock = {interpreter->version, interpreter->path};
    return std::nullopt;
  }
  std::map<std::string, CondaPackage> preferred;
  for (const Lock& base : conda_bases_) {
    if (has_same_conda(wish, base)) {
      lock = {base.python_version, base.python, base.conda, base.pip};
      return std::nullopt;
    }
    for (const CondaPackage& package : base.conda) {
      const std::string factor = package_factor(package.name);
      if (!wish.conda.contains(factor) &&
          value_in(wish.preferred, factor) == std::string(conda_mark) + package.version) {
        preferred.emplace(factor, package);
      }
    }
  }
  std::vector<std::string> specs{"python=" + major_minor(wish.python)};
  if (wish.python != major_minor(wish.python)) specs[0] = "python==" + wish.python;
  for (const auto& [factor, spec] : wish.conda) specs.push_back(spec);
  auto solved = solve_conda(specs, preferred, builds_, scratch_);
  if (const auto* refused = std::get_if<Unavailable>(&solved)) return *refused;
  lock.conda = std::get<0>(solved);
  for (const CondaPackage& package : lock.conda) {
    if (package.name == "python") lock.python_version = package.version;
  }
  conda_bases_.push_back(lock);
  return std::nullopt;
}

/// Also puts the local packages, which are not resolved, into the lock.
PipProblem Solver::pip_problem(const Wish& wish, Lock& lock) {
  PipProblem problem{.python = lock.python, .python_version = lock.python_version};
  for (const auto& [factor, requirement] : wish.pip) problem.requirements.push_back(requirement);
  for (const std::string& requirement : requirements_) {
    if (!wish.pip.contains(required_factor(requirement))) problem.requirements.push_back(requirement);
  }
  for (const CondaPackage& package : lock.conda) {
    for (const std::string& name : {package_factor(package.name), pip_name(package)}) {
      const bool pip_has_it = wish.pip.contains(name) || is_pip_value(value_in(wish.preferred, name));
      if (is_python_package(package) && !pip_has_it) problem.provided.insert(name);
    }
  }
  for (const auto& [factor, value] : wish.preferred) {
    if (!is_package_factor(factor) || !is_pip_value(value)) continue;
    const Donor* donor = is_local(value) ? donor_for(factor, value, lock) : nullptr;
    if (donor != nullptr) {
      lock.pip[factor] = donor->package;
      problem.provided.insert(factor);
      problem.requirements.insert(problem.requirements.end(), donor->requirements.begin(),
                                  donor->requirements.end());
    } else if (Version::parse(value)) {
      problem.preferred[factor] = value;
    }
  }
  std::erase_if(problem.requirements,
                [&](const std::string& line) { return problem.provided.contains(required_factor(line)); });
  if (problem.python.empty()) problem.python = pythons_.find("").value_or(Interpreter{}).path;
  return problem;
}

std::optional<Unavailable> Solver::add_pip_packages(const Wish& wish, Lock& lock) {
  const PipProblem problem = pip_problem(wish, lock);
  if (problem.requirements.empty() || change_only_what_must(wish, problem, lock)) return std::nullopt;
  const auto resolved = uv_.resolve(problem);
  if (const auto* refused = std::get_if<Unavailable>(&resolved)) return *refused;
  add_resolved(std::get<0>(resolved), lock);
  return std::nullopt;
}

/// Real environments hold packages that no index has, and conflicts that do no harm. So only what changes is
/// resolved. The user's other packages stay as they are, and have a say only about those that move.
bool Solver::change_only_what_must(const Wish& wish, PipProblem problem, Lock& lock) {
  std::map<std::string, const Donor*> kept;
  for (const auto& [factor, value] : wish.preferred) {
    const Donor* donor = wish.changed.contains(factor) ? nullptr : donor_for(factor, value, lock);
    if (donor != nullptr) kept[factor] = donor;
  }
  if (kept.empty()) return false;
  std::multimap<std::string, std::string> demands;  // by the factor that they are about
  for (const auto& [factor, donor] : kept) {
    for (const std::string& line : donor->requirements) demands.emplace(required_factor(line), line);
    if (wish.pip.contains(factor)) demands.emplace(factor, wish.pip.at(factor));
  }
  std::erase_if(problem.requirements, [&](const std::string& line) {
    return kept.contains(required_factor(line)) && std::ranges::count(requirements_, line) == 0;
  });
  // Neither the user's nor asked for: a dependency that an earlier change brought in.
  for (const auto& [factor, version] : problem.preferred) {
    if (!kept.contains(factor) && demands.contains(factor)) problem.requirements.push_back(factor);
  }
  std::map<std::string, PipPackage> resolved;
  for (bool is_settled = problem.requirements.empty(); !is_settled;) {
    auto attempt = uv_.resolve(problem);
    if (std::holds_alternative<Unavailable>(attempt)) return false;
    resolved = std::get<0>(std::move(attempt));
    is_settled = true;
    for (const auto& [factor, package] : resolved) {
      if (kept.contains(factor) && kept.at(factor)->package.version == package.version) continue;
      while (const auto demand = demands.extract(factor)) {
        problem.requirements.push_back(demand.mapped());
        is_settled = false;
      }
    }
  }
  for (const auto& [factor, donor] : kept) lock.pip[factor] = donor->package;
  add_resolved(resolved, lock);
  return true;
}

void Solver::add_resolved(const std::map<std::string, PipPackage>& resolved, Lock& lock) const {
  for (const auto& [factor, package] : resolved) {
    const Donor* donor = donor_for(factor, package.version, lock);
    lock.pip[factor] = donor == nullptr ? package : donor->package;
  }
}

const Solver::Donor* Solver::donor_for(const std::string& factor, const std::string& value,
                                       const Lock& lock) const {
  const auto [first, last] = donors_.equal_range({factor, value});
  const auto found = std::find_if(first, last, [&](const auto& entry) {
    return entry.second.python == major_minor(lock.python_version);
  });
  return found == last ? nullptr : &found->second;
}

Lock Solver::adopt(const Installed& installed) {
  Lock lock = lock_of(installed);
  const Point point = point_of(lock);
  for (const auto& [factor, package] : lock.pip) {
    donors_.insert(
        {{factor, point.at(factor)},
         {package, major_minor(lock.python_version), installed.distributions.at(factor).requirements}});
  }
  pythons_.adopt({lock.python_version, lock.python});
  if (!lock.conda.empty()) {
    conda_bases_.push_back(lock);
    builds_ = CondaBuilds::for_this_machine;
  }
  return lock;
}

Lock Solver::as_layer(const Lock& existing) {
  Lock layer = existing;
  layer.existing_python.clear();
  // One interpreter and one copy of each package for both ends, so that layers differ only where their points
  // do.
  if (layer.conda.empty())
    layer.python = pythons_.find(layer.python_version).value_or(Interpreter{"", layer.python}).path;
  for (const auto& [factor, value] : point_of(existing)) {
    if (const Donor* donor = donor_for(factor, value, layer)) layer.pip[factor] = donor->package;
  }
  return layer;
}

OrUnavailable<Lock> Solver::revive(const Lock& earlier) {
  Lock lock{.python_version = earlier.python_version,
            .conda = earlier.conda,
            .torch_backend = earlier.torch_backend};
  for (const auto& [factor, package] : earlier.pip) lock.pip[factor] = {package.version, package.url};
  if (lock.conda.empty()) {
    auto interpreter = pythons_.find(lock.python_version);
    if (!interpreter) interpreter = pythons_.find(major_minor(lock.python_version));
    if (!interpreter) return Unavailable{"Python " + lock.python_version + " is no longer installed"};
    lock.python_version = interpreter->version;
  } else {
    conda_bases_.push_back({.python_version = lock.python_version, .conda = lock.conda});
  }
  return as_layer(lock);
}

std::string Solver::conda_name(const std::string& factor) const {
  for (const Lock& base : conda_bases_) {
    for (const CondaPackage& package : base.conda) {
      if (package_factor(package.name) == factor) return package.name;
    }
  }
  return factor == "torch" ? "pytorch" : factor;
}

}  // namespace membisect
