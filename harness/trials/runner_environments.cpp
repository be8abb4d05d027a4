#include "harness/trials/runner_environments.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/environments/install/built_points.hpp"
#include "harness/environments/install/cache_upkeep.hpp"
#include "harness/environments/install/libtorch_plugin.hpp"
#include "harness/util/installation.hpp"
#include "model/text.hpp"
#include "model/version.hpp"

namespace membisect {
namespace {

std::vector<std::string> index_options_of(const EnvSpec& spec) {
  std::vector<std::string> options;
  if (spec.described && spec.described->is_trusted) options = spec.described->index_options;
  if (!spec.index.empty()) options.push_back("--environment-index " + spec.index);
  return options;
}

/// Both may be missing. Of two folders, it is the files that were used that count.
bool are_alike(const fs::path& one, const fs::path& other) {
  std::error_code missing;
  const fs::file_type type = fs::status(one, missing).type();
  if (type != fs::status(other, missing).type()) return false;
  return type != fs::file_type::regular || fs::equivalent(one, other) ||
         (fs::file_size(one) == fs::file_size(other) && read_file(one) == read_file(other));
}

}  // namespace

RunnerEnvironments::RunnerEnvironments(JobPlanner& jobs, std::vector<ImageOrder> image_orders,
                                       Progress& progress)
    : jobs_(jobs),
      settings_(jobs.settings),
      progress_(progress),
      resolver_(jobs.uv(), jobs.workload(), jobs.pool(), std::move(image_orders), jobs.scratch(), progress) {}

std::vector<ResolvedEnv> RunnerEnvironments::resolve_endpoints(std::vector<EnvSpec> specs, GpuChoice choice) {
  std::vector<std::string> revisions(specs.size());
  if (std::ranges::any_of(specs, [](const EnvSpec& spec) { return !spec.rev.empty(); })) {
    if (jobs_.runs_in_place())
      throw UsageError("--in-place runs the work tree as it is; leave out that or 'rev'");
    if (!settings_.checkouts) settings_.checkouts.emplace(jobs_.workload(), jobs_.state(), progress_);
    revisions = settings_.checkouts->settle(specs);
    for (std::size_t at = 0; at < specs.size(); ++at) {
      if (specs[at].rev.empty()) continue;
      const auto then = with_lock_at(revisions[at], specs[at], *repository());
      if (!then)
        throw UsageError(fmt::format("{}: {}; choose a later one", specs[at].label, then.error().why));
      specs[at] = *then;
    }
  }
  for (const EnvSpec& spec : specs) {
    if (spec.described) progress_.note(summary_of(*spec.described));
    for (const std::string& option : index_options_of(spec)) {
      if (std::ranges::count(settings_.index_options, option) > 0) continue;
      settings_.index_options.insert(settings_.index_options.begin(), option);
      jobs_.uv().add_index_option(option);
    }
  }
  const std::vector<Target> targets = jobs_.pool().survey(specs);
  const auto require_all_runners = [&] {
    if (jobs_.pool().silence()) throw Unreachable(*jobs_.pool().silence());
  };
  // The GPU that is lacking may be on a runner that is down.
  try {
    settings_.placement = Placement(specs, choice, targets, settings_.own_gpus);
  } catch (const UsageError&) {
    require_all_runners();
    throw;
  }
  if (!settings_.placement.announcement().empty()) require_all_runners();
  if (!settings_.placement.announcement().empty()) progress_.note(settings_.placement.announcement());
  for (EnvSpec& spec : specs) {
    const auto image = jobs_.pool().name_for_trials(spec.image, targets.at(0));
    if (!image)
      throw UsageError(
          fmt::format("{}: check the image's name and your login, as {}", spec.label, image.error().why));
    if (!spec.resolved) spec.image = *image;
    for (const auto& [factor, request] : spec.packages) settings_.named_packages.insert(factor);
  }
  progress_.activity(specs.size() == 1 ? "resolving the environment" : "resolving both environments");
  std::vector<ResolvedEnv> environments = resolver_.resolve_endpoints(specs);
  lock_history_.reset();
  if (LockHistory::spans(specs, revisions)) lock_history_.emplace(specs, *repository(), resolver_);
  for (std::size_t at = 0; at < environments.size(); ++at) {
    if (lock_history_) lock_history_->hide_packages(environments[at]);
    environments[at].rev = revisions[at];
    environments[at].is_virtual = settings_.placement.is_virtual();
    const Point point = contents_of(environments[at]);
    const EnvSpec& spec = specs[at];
    if (const auto fits = settings_.placement.check(point); !fits)
      throw UsageError(spec.label + ": " + fits.error().why);
    if (spec.gpu.contains("cuda") &&
        (!spec.packages.contains("torch") || spec.packages.at("torch").specifier.empty()))
      progress_.note(fmt::format("{} has torch {}", spec.label, shown_value(value_in(point, "torch"))));
  }
  if (!jobs_.workload().load.empty()) settings_.load_environment = environments.back();
  const std::string& python = environments.front().python_version;
  settings_.needs_exact_python = python != environments.back().python_version &&
                                 major_minor(python) == major_minor(environments.back().python_version);
  return environments;
}

Expected<ResolvedEnv> RunnerEnvironments::resolve(const Request& request) {
  built_points_.reset();  // trials may have built more since
  const auto whole = lock_history_ ? lock_history_->completed(request) : request;
  if (!whole) return failure_of(whole);
  auto environment = resolver_.resolve(*whole);
  if (!environment) return environment;
  if (lock_history_) lock_history_->hide_packages(*environment);
  environment->rev = value_in(request.target, "rev");
  environment->is_virtual = settings_.placement.is_virtual();
  if (const auto fits = settings_.placement.check(contents_of(*environment)); !fits) return failure_of(fits);
  return environment;
}

std::vector<std::string> RunnerEnvironments::values_between(const std::string& factor,
                                                            const std::string& from, const std::string& to) {
  if (factor == "rev") return repository()->between(from, to);
  if (is_var_factor(factor)) {
    // In a point, a variable's value follows an equals sign, so that an empty one differs from none.
    auto numbers = numbers_between(shown_value(from), shown_value(to));
    for (std::string& number : numbers) number.insert(0, "=");
    return numbers;
  }
  if (factor != "driver") return resolver_.values_between(factor, from, to);
  if (from.empty() || to.empty()) return {};
  std::vector<std::string> drivers;
  for (const Point& machine : settings_.placement.hardware_on_offer())
    drivers.push_back(machine.at("driver"));
  return releases_between(drivers, from, to);
}

void RunnerEnvironments::expose(const std::set<std::string>& factors) {
  resolver_.expose(factors);
  if (lock_history_) lock_history_->expose(factors);
}

bool RunnerEnvironments::is_built(const ResolvedEnv& environment) const {
  return membisect::is_built(installable(environment), cache_folder());
}

bool RunnerEnvironments::has_packages_of(const Point& point) {
  if (!built_points_) built_points_ = points_built_in(cache_folder());
  const std::string python = major_minor(value_in(point, "python"));
  return std::ranges::all_of(software_in(point), [&](const auto& entry) {
    return std::ranges::any_of(*built_points_, [&](const Point& one) {
      return value_in(one, entry.first) == entry.second && major_minor(value_in(one, "python")) == python;
    });
  });
}

std::optional<Installed> RunnerEnvironments::inspect(const ResolvedEnv& environment,
                                                     const std::string& label) {
  const Point contents = contents_of(environment);
  if (inspected_.contains(contents)) return inspected_.at(contents);
  const auto submission = jobs_.submission_for(Task::inspect, {.environment = environment, .label = label});
  if (!submission) return std::nullopt;
  JobResult result = jobs_.pool().ask(submission->job, {{submission->targets[0].runner}});
  if (result.end != JobStatus::done) return std::nullopt;
  return inspected_[contents] = std::move(result.installed);
}

/// Empty unless it can be built on this machine.
fs::path RunnerEnvironments::site_packages_here(const ResolvedEnv& environment, const std::string& label) {
  const auto [known, is_new] = site_packages_.try_emplace(software_digest(installable(environment)));
  if (const auto built = is_new ? build_here(environment, label) : std::nullopt)
    known->second = built->python.parent_path().parent_path() / "lib" /
                    ("python" + major_minor(environment.python_version)) / "site-packages";
  return known->second;
}

bool RunnerEnvironments::has_same_files(const ResolvedEnv& other, const std::string& label,
                                        const MeasuredEnv& tried) {
  const Trial& trial = tried.trial;
  if (trial.series.package_files.empty()) return false;
  const fs::path own = site_packages_here(tried.environment, tried.label);
  const fs::path theirs = own.empty() ? own : site_packages_here(other, label);
  return !theirs.empty() &&
         std::ranges::all_of(split(trial.series.package_files, '\n'), [&](std::string_view file) {
           return file.empty() || are_alike(own / file, theirs / file);
         });
}

std::optional<BuiltEnvironment> RunnerEnvironments::build_here(const ResolvedEnv& environment,
                                                               const std::string& label) {
  const auto submission = jobs_.submission_for(Task::build, {.environment = environment, .label = label});
  if (!submission || !submission->targets[0].runner.is_local() || !submission->job.image.empty())
    return std::nullopt;
  JobResult result = jobs_.pool().ask(submission->job, {{submission->targets[0].runner}});
  if (result.end != JobStatus::done) return std::nullopt;
  // The worker that held them has ended.
  for (const fs::path& path : {result.built.python, fs::weakly_canonical(result.built.python),
                               fs::path(value_in(result.built.variables, plugin_variable))})
    hold_entry_around(path, cache_folder());
  return std::move(result.built);
}

}  // namespace membisect
