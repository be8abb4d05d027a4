#pragma once

#include <map>
#include <string>
#include <vector>

#include "harness/environments/installed.hpp"
#include "harness/environments/micromamba.hpp"
#include "harness/environments/pythons.hpp"

namespace membisect {

/// What an environment must have, and what it should keep if it can.
struct Wish {
  std::string python;
  std::map<std::string, std::string> pip;    // factor to requirement
  std::map<std::string, std::string> conda;  // factor to match spec
  Point preferred;
  std::set<std::string> changed;  // the factors that the wish is about

  bool operator==(const Wish&) const = default;
};

/// Turns a wish into a lock: conda packages first, then pip packages on top.
class Solver {
 public:
  /// `requirements` are the workload's, which every environment gets unless the wish names the same package.
  Solver(Uv& uv, Pythons& pythons, std::vector<std::string> requirements, fs::path scratch);

  OrUnavailable<Lock> solve(const Wish& wish);

  void use_cuda_builds() { builds_ = CondaBuilds::cuda; }

  /// Offers the packages of one of the user's environments to later locks, and returns its own.
  Lock adopt(const Installed& installed);

  /// The same software as one of the user's environments, as a layer of membisect's own.
  [[nodiscard]] Lock as_layer(const Lock& existing);

  /// The same software as an earlier day's lock, from what is here today.
  OrUnavailable<Lock> revive(const Lock& earlier);

  /// The name that conda knows a factor by.
  [[nodiscard]] std::string conda_name(const std::string& factor) const;

 private:
  struct Donor {
    PipPackage package;
    std::string python;  // major.minor
    std::vector<std::string> requirements;
  };

  OrUnavailable<Lock> solve_exactly(const Wish& wish);
  std::optional<Unavailable> choose_base(const Wish& wish, Lock& lock);
  std::optional<Unavailable> add_pip_packages(const Wish& wish, Lock& lock);
  PipProblem pip_problem(const Wish& wish, Lock& lock);
  bool change_only_what_must(const Wish& wish, PipProblem problem, Lock& lock);
  void add_resolved(const std::map<std::string, PipPackage>& resolved, Lock& lock) const;
  [[nodiscard]] const Donor* donor_for(const std::string& factor, const std::string& value,
                                       const Lock& lock) const;

  Uv& uv_;
  Pythons& pythons_;
  std::vector<std::string> requirements_;
  fs::path scratch_;
  CondaBuilds builds_ = CondaBuilds::cpu;
  bool can_seed_ = true;
  std::vector<Lock> conda_bases_;
  std::multimap<std::pair<std::string, std::string>, Donor> donors_;  // by factor and value
};

}  // namespace membisect
