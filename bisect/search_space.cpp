#include "bisect/search_space.hpp"

#include <algorithm>

#include "model/version.hpp"

namespace membisect {
namespace {

std::vector<std::string> drivers_between(const std::vector<Point>& machines, const std::string& from,
                                         const std::string& to) {
  std::vector<std::string> drivers(machines.size());
  std::ranges::transform(machines, drivers.begin(),
                         [](const Point& machine) { return machine.at("driver"); });
  return from.empty() || to.empty() ? std::vector<std::string>{} : releases_between(drivers, from, to);
}

SearchSpace space_of(const Side& good, const Side& bad, Bench& bench, bool have_run,
                     const std::string& callee) {
  SearchSpace space{{point_of(good.lock), Result::good}, {point_of(bad.lock), Result::bad}};
  space.values_between = [&bench](const std::string& factor, const std::string& from, const std::string& to) {
    if (factor == "rev") return bench.repository()->between(from, to);
    return factor == "driver" ? drivers_between(bench.placement().hardware_on_offer(), from, to)
                              : bench.resolver().values_between(factor, from, to);
  };

  space.is_ready = [&bench](const Request& request) { return bench.was_built(request.target); };
  space.machines = bench.placement().hardware_on_offer();

  const std::set<std::string> roots = bench.resolver().roots();
  std::set<std::string> direct;
  std::set<std::string> needed;
  for (const auto& [lock, trial] : {good, bad}) {
    const Installed installed = have_run ? bench.inspect(lock, "an end").value_or(Installed{}) : Installed{};
    needed.merge(dependencies_in(installed));
    for (const auto& [factor, distribution] : installed.distributions) {
      if (!distribution.modules.empty() && distribution.url.empty()) space.unused.insert(factor);
      for (const std::string& module : distribution.modules) {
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
    const bool follows_torch = is_library_factor(factor) && value_in(contents_of(good.lock), "torch") !=
                                                                value_in(contents_of(bad.lock), "torch");
    const bool leads = (!is_package_factor(factor) && !follows_torch) || roots.contains(factor) ||
                       direct.contains(factor) || factor == "torch";
    if (leads) space.leading.push_back(factor);
  }
  space.carrier = "torch";
  for (const std::string_view library : library_factors) {
    if (!bad.lock.hardware.empty()) space.carried.emplace_back(library);
  }
  // Cheap questions first: variables need no build, and Python or an image needs all of one.
  std::ranges::stable_sort(space.leading, {}, [&](const std::string& factor) {
    return std::tuple(factor == "python" || factor == "image", is_package_factor(factor),
                      space.unused.contains(factor), !direct.contains(factor));
  });
  return space;
}

}  // namespace

SearchSpace space_between(const Side& good, const Side& bad, Bench& bench, const std::string& callee) {
  return space_of(good, bad, bench, true, callee);
}

SearchSpace space_before_trials(const Lock& good, const Lock& bad, Bench& bench) {
  const Trial none;
  return space_of({good, none}, {bad, none}, bench, false, "");
}

}  // namespace membisect
