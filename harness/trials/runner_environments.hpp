#pragma once

#include "harness/trials/environment_source.hpp"
#include "harness/trials/job_planner.hpp"
#include "harness/trials/lock_history.hpp"

namespace membisect {

/// The environments that the installers can resolve and the runners can run.
class RunnerEnvironments : public EnvironmentSource {
 public:
  RunnerEnvironments(JobPlanner& jobs, std::vector<ImageOrder> image_orders, Progress& progress);

  /// Also fills in the planner's settings, and so decides whether all trials run on real or on virtual GPUs.
  std::vector<ResolvedEnv> resolve_endpoints(std::vector<EnvSpec> specs, GpuChoice choice) override;
  Expected<ResolvedEnv> resolve(const Request& request) override;
  std::vector<std::string> values_between(const std::string& factor, const std::string& from,
                                          const std::string& to) override;
  [[nodiscard]] std::set<std::string> roots() const override { return resolver_.roots(); }
  const Workload& workload_at(const ResolvedEnv& environment) override {
    return jobs_.workload_at(environment);
  }
  void expose(const std::set<std::string>& factors) override;
  std::optional<Installed> inspect(const ResolvedEnv& environment, const std::string& label) override;
  bool has_same_files(const ResolvedEnv& other, const std::string& label, const MeasuredEnv& tried) override;
  [[nodiscard]] bool is_built(const ResolvedEnv& environment) const override;
  bool has_packages_of(const Point& point) override;
  [[nodiscard]] const Placement& placement() const override { return settings_.placement; }
  [[nodiscard]] const GitRepository* repository() const override {
    return settings_.checkouts ? &settings_.checkouts->repository() : nullptr;
  }

  /// Nothing unless its trials run on this machine itself and in no container.
  std::optional<BuiltEnvironment> build_here(const ResolvedEnv& environment, const std::string& label);

 private:
  fs::path site_packages_here(const ResolvedEnv& environment, const std::string& label);

  JobPlanner& jobs_;
  JobSettings& settings_;
  Progress& progress_;
  EnvResolver resolver_;
  std::optional<LockHistory> lock_history_;
  std::optional<std::set<Point>> built_points_;
  std::map<Point, Installed> inspected_;
  std::map<std::string, fs::path> site_packages_;  // by digest
};

}  // namespace membisect
