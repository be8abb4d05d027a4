#include "bisect/driver/search_space.hpp"

#include <algorithm>

namespace membisect {
namespace {

SearchSpace space_of(const MeasuredEnv& good, const MeasuredEnv& bad, EnvironmentSource& source,
                     bool have_run, const std::string& callee) {
  SearchSpace space{{point_of(good.environment), Result::good}, {point_of(bad.environment), Result::bad}};
  space.values_between = [&source](const std::string& factor, const std::string& from,
                                   const std::string& to) { return source.values_between(factor, from, to); };

  space.is_ready = [&source](const Request& request) { return source.has_packages_of(request.target); };
  space.machines = source.placement().hardware_on_offer();

  const std::set<std::string> roots = source.roots();
  std::set<std::string> direct;
  std::set<std::string> needed;
  for (const MeasuredEnv* side : {&good, &bad}) {
    const auto& [environment, trial, label] = *side;
    const Installed installed =
        have_run ? source.inspect(environment, "an environment").value_or(Installed{}) : Installed{};
    needed.merge(dependencies_in(installed));
    for (const auto& [factor, distribution] : installed.distributions) {
      if (!distribution.modules.empty() && distribution.url.empty()) space.unused.insert(factor);
      for (const std::string& module : distribution.modules) {
        space.packages[module] = factor;
        if (trial.series.direct_imports.contains(module)) direct.insert(factor);
        if (trial.series.modules.contains(module)) space.loaded.insert(factor);
        if (module == callee.substr(0, callee.find_first_of("/."))) space.hint = factor;
      }
    }
  }
  std::erase_if(space.unused, [&](const std::string& factor) {
    return needed.contains(factor) || space.loaded.contains(factor);
  });

  for (const std::string& factor : differing_factors(space.good.point, space.bad.point)) {
    const bool follows_torch =
        is_library_factor(factor) &&
        value_in(contents_of(good.environment), "torch") != value_in(contents_of(bad.environment), "torch");
    const bool leads = (!is_package_factor(factor) && !follows_torch) || roots.contains(factor) ||
                       direct.contains(factor) || factor == "torch";
    if (leads) space.leading.push_back(factor);
  }
  space.carrier = "torch";
  for (const std::string& library : factors_of(FactorKind::library)) {
    if (!bad.environment.hardware.empty()) space.carried.emplace_back(library);
  }
  // Cheap questions first: variables need no build, and Python or an image needs all of one.
  std::ranges::stable_sort(space.leading, {}, [&](const std::string& factor) {
    return std::tuple(factor == "python" || factor == "image", is_package_factor(factor),
                      space.unused.contains(factor), !direct.contains(factor));
  });
  return space;
}

}  // namespace

SearchSpace space_between(const MeasuredEnv& good, const MeasuredEnv& bad, EnvironmentSource& source,
                          const std::string& callee) {
  return space_of(good, bad, source, true, callee);
}

bool is_worth_a_hint(const SearchSpace& space) {
  std::vector<std::string> loaded = differing_factors(space.good.point, space.bad.point);
  std::erase_if(loaded, [&](const std::string& factor) { return !space.loaded.contains(factor); });
  return std::max(space.leading.size(), loaded.size()) >= least_factors_for_hint;
}

SearchSpace space_before_trials(const ResolvedEnv& good, const ResolvedEnv& bad, EnvironmentSource& source) {
  return space_of({good}, {bad}, source, false, "");
}

}  // namespace membisect
