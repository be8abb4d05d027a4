#pragma once

#include "harness/environments/install/installed.hpp"
#include "harness/execution/gpu/placement.hpp"
#include "harness/util/git_repository.hpp"
#include "model/results.hpp"

namespace membisect {

/// The environments that one workload can be run in. The defaults are those of plain packages on a CPU.
class EnvironmentSource {
 public:
  virtual ~EnvironmentSource() = default;

  /// Comes first: all later environments lie between these. Throws UsageError for one that cannot be had.
  virtual std::vector<ResolvedEnv> resolve_endpoints(std::vector<EnvSpec> specs, GpuChoice choice) = 0;

  virtual Expected<ResolvedEnv> resolve(const Request& request) = 0;

  /// A factor's values strictly between two, in order from the first to the second.
  virtual std::vector<std::string> values_between(const std::string& factor, const std::string& from,
                                                  const std::string& to) = 0;

  /// The packages that the endpoints ask for, as opposed to their dependencies.
  [[nodiscard]] virtual std::set<std::string> roots() const = 0;

  /// With the folder in which that environment's trials run.
  virtual const Workload& workload_at(const ResolvedEnv& environment) = 0;

  /// Makes factors of those packages, which so far came and went with an image or a revision.
  virtual void expose(const std::set<std::string>& /*factors*/) {}

  /// What is on disk in it.
  virtual std::optional<Installed> inspect(const ResolvedEnv& /*environment*/, const std::string& /*label*/) {
    return std::nullopt;
  }

  /// Whether `other` is known to have every file that the `tried` trial used, unchanged.
  virtual bool has_same_files(const ResolvedEnv& /*other*/, const std::string& /*label*/,
                              const MeasuredEnv& /*tried*/) {
    return false;
  }

  /// Whether it is in this machine's cache.
  [[nodiscard]] virtual bool is_built(const ResolvedEnv& /*environment*/) const { return true; }

  /// Whether each of the point's packages is in some environment that was built, so that it needs little
  /// download.
  virtual bool has_packages_of(const Point& /*point*/) { return true; }

  /// The GPUs and drivers that can be had.
  [[nodiscard]] virtual const Placement& placement() const {
    static const Placement none;
    return none;
  }

  /// Null unless an ENV has a `rev`.
  [[nodiscard]] virtual const GitRepository* repository() const { return nullptr; }
};

}  // namespace membisect
