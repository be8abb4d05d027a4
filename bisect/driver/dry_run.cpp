#include "bisect/driver/dry_run.hpp"

#include <cmath>

#include "bisect/driver/search_space.hpp"
#include "harness/environments/install/downloads.hpp"

namespace membisect {
namespace {

/// A trial between the environments is taken to fetch its factor's share of what the environments do not have
/// in common.
void add_downloads(SearchPlan& plan, double trials_between, Harness& harness) {
  const auto good = downloads_for(installable(plan.good), harness.jobs.uv());
  const auto bad = downloads_for(installable(plan.bad), harness.jobs.uv());
  if (!good || !bad) return;
  std::map<std::string, Bytes> missing;
  if (!harness.environments.is_built(plan.good)) missing = *good;
  if (!harness.environments.is_built(plan.bad)) missing.insert(bad->begin(), bad->end());
  plan.download_for_endpoints = 0;
  for (const auto& [url, size] : missing) *plan.download_for_endpoints += size;
  Bytes apart = 0;
  for (const auto& [url, size] : *bad) apart += good->contains(url) ? 0 : size;
  const auto factors = static_cast<double>(std::max<std::size_t>(1, plan.factors.size()));
  plan.download_for_search = std::llround(trials_between * static_cast<double>(apart) / factors);
}

}  // namespace

SearchPlan plan_search(const BisectOptions& options, Harness& harness) {
  const std::vector<ResolvedEnv> environments =
      harness.environments.resolve_endpoints({options.good, options.bad}, options.gpus);
  SearchPlan plan{environments[0], environments[1]};
  const SearchSpace space = space_before_trials(plan.good, plan.bad, harness.environments);
  double halvings = 0;
  double all_releases = 0;
  for (const std::string& factor : differing_factors(space.good.point, space.bad.point)) {
    if (std::ranges::count(space.leading, factor) == 0) {
      plan.dependencies.push_back(factor);
      continue;
    }
    const std::string good = value_in(space.good.point, factor);
    const std::string bad = value_in(space.bad.point, factor);
    const std::int64_t between = std::ssize(space.values_between(factor, good, bad));
    plan.factors.push_back({factor, shown_value(good), shown_value(bad), between});
    halvings += std::log2(between + 1);
    all_releases += static_cast<double>(between);
  }
  const auto count = static_cast<double>(std::max<std::size_t>(1, plan.factors.size()));
  const double releases = options.search.scans ? all_releases : halvings / count;
  const int fixed = 4 + (plan.dependencies.empty() ? 0 : 1) + (options.search.tries_newest ? 1 : 0);
  const bool differ = !plan.factors.empty() || !plan.dependencies.empty();
  plan.trials = differ ? fixed + static_cast<int>(std::lround(std::log2(count) + releases)) : 2;
  add_downloads(plan, releases + (differ && options.search.tries_newest ? 1 : 0), harness);
  return plan;
}

}  // namespace membisect
