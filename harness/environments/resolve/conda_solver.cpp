#include "harness/environments/resolve/conda_solver.hpp"

#include <algorithm>
#include <deque>

namespace membisect {
namespace {

// A solve takes about a second. What is still astray after these shows as having moved with the change.
constexpr int most_solves = 10;

/// A Python package's build follows the interpreter, so only its version is held.
std::string pin_of(const CondaPackage& package) {
  return package.name + "==" + package.version + (is_python_package(package) ? "" : "=" + package.build);
}

}  // namespace

bool is_python_package(const CondaPackage& package) {
  return std::ranges::count(package.depends, "python") > 0;
}

Expected<std::vector<CondaPackage>> solve_conda(std::vector<std::string> specs,
                                                const std::map<std::string, CondaPackage>& preferred,
                                                CondaBuilds builds, const fs::path& scratch) {
  auto best = micromamba_solve(specs, builds, scratch);
  if (!best) return best;

  std::deque<std::vector<std::string>> groups(2);
  for (const CondaPackage& package : *best) {
    const auto wanted = preferred.find(package_factor(package.name));
    if (wanted == preferred.end() || pin_of(wanted->second) == pin_of(package)) continue;
    groups[is_python_package(package) ? 0 : 1].push_back(pin_of(wanted->second));
  }
  std::erase(groups, std::vector<std::string>{});
  // Pins a whole group at once, and halves a group that cannot be had.
  for (int solves = 0; !groups.empty() && solves < most_solves; ++solves, groups.pop_front()) {
    const std::vector<std::string>& group = groups.front();
    std::vector<std::string> stricter = specs;
    stricter.insert(stricter.end(), group.begin(), group.end());
    if (auto held = micromamba_solve(stricter, builds, scratch); held.has_value()) {
      best = std::move(held);
      specs = std::move(stricter);
    } else if (group.size() > 1) {
      const auto middle = group.begin() + std::ssize(group) / 2;
      groups.emplace_back(group.begin(), middle);
      groups.emplace_back(middle, group.end());
    }
  }
  return best;
}

}  // namespace membisect
