#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/environments/builder.hpp"
#include "harness/environments/resolver.hpp"
#include "harness/gpu/placement.hpp"
#include "harness/runner/folder_view.hpp"
#include "harness/store/store.hpp"
#include "harness/system/scratch.hpp"

namespace membisect {

enum class Reuse : std::uint8_t {
  never,
  if_it_ran,  // a crash is tried again: the user may have mended its cause
  always,
};

struct Measured {
  Trial trial;
  bool cached = false;
};

/// All that it takes to measure one workload in any environment: resolve, build, run and store.
class Bench {
 public:
  Bench(Workload workload, Store& store, Progress& progress);

  /// Makes trials use the real working folder.
  void run_in_place() { view_ = ViewKind::in_place; }

  [[nodiscard]] bool runs_in_place() const { return view_ == ViewKind::in_place; }
  [[nodiscard]] const Workload& workload() const { return workload_; }

  /// Also decides whether all trials run on real or on virtual cards.
  std::vector<Lock> resolve_ends(std::vector<EnvSpec> specs, GpuChoice choice);
  OrUnavailable<Lock> resolve(const Request& request);
  Resolver& resolver() { return resolver_; }

  /// `label` names the environment in progress lines.
  OrUnavailable<Measured> measure(const Lock& lock, const Limits& limits, Reuse reuse,
                                  const std::string& label);

  /// As `measure`, for an environment that the user named: there, not being able to run is the user's to
  /// mend.
  Measured measure_end(const Lock& lock, const Limits& limits, Reuse reuse, const std::string& label);

  /// What is on disk in a lock's environment.
  std::optional<Installed> inspect(const Lock& lock, const std::string& label);

  /// A file that has changed since some trial of this bench read it, or nothing.
  [[nodiscard]] std::string changed_input() const;

 private:
  Workload workload_;
  Store& store_;
  Progress& progress_;
  fs::path cache_;
  Scratch scratch_;
  Uv uv_;
  Pythons pythons_;
  Resolver resolver_;
  Builder builder_;
  Placement placement_;
  std::optional<ViewKind> view_;
  std::set<std::string> named_packages_;
  std::set<Settings> inputs_;
};

}  // namespace membisect
