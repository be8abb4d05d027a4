#include "harness/runner/bench.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "harness/runner/fingerprint.hpp"
#include "harness/runner/gpu_launch.hpp"
#include "harness/runner/local_trial.hpp"
#include "harness/system/installation.hpp"

namespace membisect {
namespace {

/// Outside the working folder, or the view would swallow what the probe writes.
fs::path scratch_parent(const fs::path& cache, const fs::path& working_folder) {
  if (!is_within(cache, working_folder)) return cache / "scratch";
  for (const fs::path& temporary : {fs::temp_directory_path(), fs::path("/var/tmp")}) {
    if (!is_within(temporary, working_folder)) return temporary / fmt::format("membisect-{}", geteuid());
  }
  throw UsageError(fmt::format(
      "trials cannot have a throwaway view of all of {}; start membisect in the project's own folder",
      working_folder.string()));
}

}  // namespace

Bench::Bench(Workload workload, Store& store, Progress& progress)
    : workload_(std::move(workload)),
      store_(store),
      progress_(progress),
      cache_(cache_folder()),
      scratch_(scratch_parent(cache_, workload_.folder)),
      uv_(scratch_.path(), workload_.requirements),
      pythons_(uv_, cache_, scratch_.path(), progress),
      resolver_(uv_, pythons_, workload_, scratch_.path()),
      builder_(uv_, cache_, scratch_.path(), progress) {}

std::vector<Lock> Bench::resolve_ends(std::vector<EnvSpec> specs, GpuChoice choice) {
  placement_ = Placement(specs, choice, this_machine());
  if (!placement_.announcement().empty()) progress_.note(placement_.announcement());
  for (const EnvSpec& spec : specs) {
    for (const auto& [factor, request] : spec.packages) named_packages_.insert(factor);
  }
  progress_.activity(specs.size() == 1 ? "resolving the environment" : "resolving both environments");
  std::vector<Lock> locks = resolver_.resolve_ends(specs);
  for (std::size_t at = 0; at < locks.size(); ++at) {
    locks[at].is_virtual = placement_.is_virtual();
    const Point point = point_of(locks[at]);
    const EnvSpec& spec = specs[at];
    if (const std::string obstacle = placement_.obstacle_to(point); !obstacle.empty())
      throw UsageError(spec.label + ": " + obstacle);
    if (spec.gpu.contains("cuda") &&
        (!spec.packages.contains("torch") || spec.packages.at("torch").specifier.empty()))
      progress_.note(fmt::format("{} has torch {}", spec.label, shown_value(value_in(point, "torch"))));
  }
  return locks;
}

OrUnavailable<Lock> Bench::resolve(const Request& request) {
  auto resolved = resolver_.resolve(request);
  auto* lock = std::get_if<Lock>(&resolved);
  if (lock == nullptr) return resolved;
  lock->is_virtual = placement_.is_virtual();
  if (std::string obstacle = placement_.obstacle_to(point_of(*lock)); !obstacle.empty())
    return Unavailable{obstacle};
  return resolved;
}

OrUnavailable<Measured> Bench::measure(const Lock& lock, const Limits& limits, Reuse reuse,
                                       const std::string& label) {
  const std::string question =
      view_ == ViewKind::in_place ? "in place" : question_of(workload_, lock, limits);
  if (reuse != Reuse::never) {
    const auto is_current = [&](const Settings& stamps) {
      return membisect::changed_input(workload_, stamps).empty();
    };
    auto stored = store_.find_trial(question, is_current);
    if (stored && (ran_as_asked(stored->trial.ending) ||
                   (stored->trial.ending == Ending::oom && (limits.memory || lock.is_virtual)) ||
                   (reuse == Reuse::always && stored->trial.ending == Ending::crash))) {
      inputs_.insert(stored->input_stamps);
      return Measured{std::move(stored->trial), true};
    }
  }
  const auto built = builder_.build(installable(lock), label);
  if (const auto* refused = std::get_if<Unavailable>(&built))
    return Unavailable{"it does not install:\n" + refused->why};

  progress_.activity("running " + label);
  if (!view_) {
    view_ = best_view_of(workload_.folder, scratch_.path());
    if (view_ == ViewKind::copy)
      progress_.note(
          "no overlay mount here: trials run in a copy of the working folder, and cannot write to the real "
          "one");
  }
  const Scratch trial_scratch(scratch_.path().parent_path());
  auto ran = run_local_trial({workload_,
                              lock,
                              std::get<BuiltEnvironment>(built),
                              placement_,
                              named_packages_,
                              limits,
                              view_.value_or(ViewKind::copy),
                              trial_scratch.path(),
                              store_.new_log(),
                              {store_.folder(), cache_}});
  if (const auto* refused = std::get_if<Unavailable>(&ran)) return *refused;
  auto& record = std::get<TrialRecord>(ran);
  record.trial.id = store_.add_trial(question, lock, record);
  inputs_.insert(record.input_stamps);
  return Measured{std::move(record.trial)};
}

Measured Bench::measure_end(const Lock& lock, const Limits& limits, Reuse reuse, const std::string& label) {
  auto measured = measure(lock, limits, reuse, label);
  if (const auto* refused = std::get_if<Unavailable>(&measured)) {
    throw UsageError(
        fmt::format("cannot run {}; change its packages or the command, as {}", label, refused->why));
  }
  return std::get<Measured>(std::move(measured));
}

std::optional<Installed> Bench::inspect(const Lock& lock, const std::string& label) {
  const auto built = builder_.build(installable(lock), label);
  if (std::holds_alternative<Unavailable>(built)) return std::nullopt;
  return read_installed(std::get<BuiltEnvironment>(built).python);
}

std::string Bench::changed_input() const {
  for (const Settings& stamps : inputs_) {
    if (std::string path = membisect::changed_input(workload_, stamps); !path.empty()) return path;
  }
  return "";
}

}  // namespace membisect
