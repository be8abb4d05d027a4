#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/runner/input_ledger.hpp"
#include "harness/runner/revisions.hpp"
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

/// A trial to be had. `label` names the environment in progress lines.
struct Wanted {
  Lock lock;
  Limits limits;
  Reuse reuse = Reuse::never;
  std::string label;
  int round = 0;  // each is stored apart, so that a repeat is another run
};

/// Where a command's trials may run, and what it knows of images.
struct Resources {
  std::vector<Runner> runners;
  std::vector<ImageOrder> image_orders;
  std::shared_ptr<Surveys> surveys = std::make_shared<Surveys>();
};

/// All that it takes to measure one workload in any environment: resolve, build, run and store.
class Bench {
 public:
  Bench(Workload workload, Resources resources, Store& store, Progress& progress);

  /// Runs trials without isolation.
  void run_in_place() { in_place_ = true; }

  [[nodiscard]] bool runs_in_place() const { return in_place_; }
  [[nodiscard]] const Workload& workload() const { return workload_; }

  /// With the folder in which that lock's trials run.
  const Workload& workload_at(const Lock& lock);

  /// Null unless an ENV has a `rev`.
  [[nodiscard]] const Repository* repository() const {
    return revisions_ ? &revisions_->repository() : nullptr;
  }

  Uv& uv() { return uv_; }

  /// Also decides whether all trials run on real or on virtual cards.
  std::vector<Lock> resolve_ends(std::vector<EnvSpec> specs, GpuChoice choice);
  OrUnavailable<Lock> resolve(const Request& request);
  ImageResolver& resolver() { return resolver_; }
  [[nodiscard]] const Placement& placement() const { return placement_; }

  /// Whether it is in this machine's cache.
  [[nodiscard]] bool is_built(const Lock& lock) const;

  /// Whether this machine's cache has an environment with that point's software, as far as is known without
  /// resolving it.
  [[nodiscard]] bool was_built(const Point& point);

  /// Runs them side by side, as far as the runners have room. Those `ahead` are only built, and only here.
  std::vector<OrUnavailable<Measured>> measure_all(const std::vector<Wanted>& trials,
                                                   const std::vector<Wanted>& ahead = {});
  OrUnavailable<Measured> measure(const Wanted& trial) { return measure_all({trial})[0]; }

  /// As `measure_all`, for environments that the user named: there, not being able to run is the user's to
  /// mend.
  std::vector<Measured> measure_ends(const std::vector<Wanted>& trials);

  struct Errand {
    Bench* bench = nullptr;
    Wanted trial;
    std::function<void(OrUnavailable<Measured>)> done;
  };

  /// Runs new trials of several benches side by side. One that cannot be run does not stop the others.
  static void measure_together(const std::vector<Errand>& errands);

  /// What is on disk in a lock's environment.
  std::optional<Installed> inspect(const Lock& lock, const std::string& label);

  /// The lock's environment, when its trials run on this machine itself and in no container.
  std::optional<BuiltEnvironment> build_here(const Lock& lock, const std::string& label);

  /// A file that has changed since some trial of this bench read it, or nothing.
  [[nodiscard]] std::string changed_input() const { return inputs_.changed_input(); }

  /// For the end of a command: cancels the jobs that a killed one left, and this one had no use for.
  void finish() { fleet_.dispatcher().cancel_abandoned(); }

 private:
  OrUnavailable<Order> order_for(Task task, const Wanted& trial);
  std::optional<Measured> find_stored(const Order& order, const Wanted& trial);
  void await(Order& order, const Wanted& trial, std::function<void(OrUnavailable<Measured>)> done);
  std::optional<Measured> keep(const std::string& question, const Job& job, Delivery& delivery);

  Workload workload_;
  Store& store_;
  Progress& progress_;
  fs::path cache_;
  Scratch scratch_;
  Uv uv_;
  Fleet fleet_;
  ImageResolver resolver_;
  Placement placement_;
  bool in_place_ = false;
  bool needs_exact_python_ = false;
  std::vector<std::string> index_options_ = workload_.requirements;
  std::optional<std::vector<std::string>> portable_options_;
  std::set<std::string> named_packages_;
  std::optional<std::set<Point>> built_points_;
  std::optional<Revisions> revisions_;
  InputLedger inputs_{fleet_};
};

}  // namespace membisect
