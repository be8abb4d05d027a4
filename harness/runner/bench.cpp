#include "harness/runner/bench.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/environments/built_points.hpp"
#include "harness/environments/cache_upkeep.hpp"
#include "harness/libtorch/companion.hpp"
#include "harness/runner/fingerprint.hpp"
#include "harness/series/series_format.hpp"
#include "harness/system/installation.hpp"
#include "model/version.hpp"

namespace membisect {
namespace {

std::vector<std::string> index_options_of(const EnvSpec& spec) {
  std::vector<std::string> options;
  if (spec.described && spec.described->is_trusted) options = spec.described->index_options;
  if (!spec.index.empty()) options.push_back("--extra-index-url " + spec.index);
  return options;
}

bool sees_files_here(const Runner& runner, const Job& job) {
  return runner.kind == RunnerKind::local && job.image.empty();
}

}  // namespace

Bench::Bench(Workload workload, Resources resources, Store& store, Progress& progress)
    : workload_(std::move(workload)),
      store_(store),
      progress_(progress),
      cache_(cache_folder()),
      scratch_(scratch_parent(cache_, workload_.folder)),
      uv_(scratch_.path(), workload_.requirements),
      fleet_(std::move(resources.runners), workload_, store.folder(), progress, resources.surveys),
      resolver_(uv_, workload_, fleet_, std::move(resources.image_orders), scratch_.path(), progress) {}

const Workload& Bench::workload_at(const Lock& lock) {
  return lock.rev.empty() || !revisions_ ? workload_ : revisions_->workload_at(lock.rev);
}

std::vector<Lock> Bench::resolve_ends(std::vector<EnvSpec> specs, GpuChoice choice) {
  std::vector<std::string> revisions(specs.size());
  if (std::ranges::any_of(specs, [](const EnvSpec& spec) { return !spec.rev.empty(); })) {
    if (in_place_) throw UsageError("--in-place runs the work tree as it is; leave out that or 'rev'");
    if (!revisions_) revisions_.emplace(workload_, store_.folder(), progress_);
    revisions = revisions_->settle(specs);
  }
  for (const EnvSpec& spec : specs) {
    if (spec.described) progress_.note(summary_of(*spec.described));
    for (const std::string& option : index_options_of(spec)) {
      if (std::ranges::count(index_options_, option) > 0) continue;
      index_options_.insert(index_options_.begin(), option);
      uv_.add_index_option(option);
    }
  }
  const std::vector<Site> sites = fleet_.survey(specs);
  const auto require_all_runners = [&] {
    if (fleet_.silence()) throw Unreachable(*fleet_.silence());
  };
  // The card that is lacking may be on a runner that is down.
  try {
    placement_ = Placement(specs, choice, sites);
  } catch (const UsageError&) {
    require_all_runners();
    throw;
  }
  if (!placement_.announcement().empty()) require_all_runners();
  if (!placement_.announcement().empty()) progress_.note(placement_.announcement());
  for (const EnvSpec& spec : specs) {
    for (const auto& [factor, request] : spec.packages) named_packages_.insert(factor);
  }
  progress_.activity(specs.size() == 1 ? "resolving the environment" : "resolving both environments");
  std::vector<Lock> locks = resolver_.resolve_ends(specs);
  for (std::size_t at = 0; at < locks.size(); ++at) {
    locks[at].rev = revisions[at];
    locks[at].is_virtual = placement_.is_virtual();
    const Point point = contents_of(locks[at]);
    const EnvSpec& spec = specs[at];
    if (const std::string obstacle = placement_.obstacle_to(point); !obstacle.empty())
      throw UsageError(spec.label + ": " + obstacle);
    if (spec.gpu.contains("cuda") &&
        (!spec.packages.contains("torch") || spec.packages.at("torch").specifier.empty()))
      progress_.note(fmt::format("{} has torch {}", spec.label, shown_value(value_in(point, "torch"))));
  }
  const std::string& python = locks.front().python_version;
  needs_exact_python_ = python != locks.back().python_version &&
                        major_minor(python) == major_minor(locks.back().python_version);
  return locks;
}

OrUnavailable<Lock> Bench::resolve(const Request& request) {
  auto resolved = resolver_.resolve(request);
  auto* lock = std::get_if<Lock>(&resolved);
  if (lock == nullptr) return resolved;
  lock->rev = value_in(request.target, "rev");
  lock->is_virtual = placement_.is_virtual();
  if (std::string obstacle = placement_.obstacle_to(contents_of(*lock)); !obstacle.empty())
    return Unavailable{obstacle};
  return resolved;
}

OrUnavailable<Order> Bench::order_for(Task task, const Wanted& trial) {
  Order order{{.task = task,
               .label = trial.label,
               .workload = workload_,
               .lock = trial.lock,
               .needs_exact_python = needs_exact_python_,
               .index_options = index_options_,
               .named_packages = named_packages_,
               .limits = trial.limits,
               .in_place = in_place_,
               .state = store_.folder()},
              placement_.sites_for(trial.lock.hardware)};
  if (order.sites.empty()) return Unavailable{placement_.obstacle_to(trial.lock.hardware)};
  const Site& site = order.sites[0];
  if (in_place_ && !site.runner.shares_files()) {
    throw UsageError(fmt::format(
        "--in-place needs the working folder itself, and runner {} has only a copy; add --runner local",
        site.runner.name));
  }
  for (const fs::path& kept : workload_.kept_writes) {
    if (site.runner.shares_files() ||
        !(is_within(kept, workload_.folder) || is_within(workload_.folder, kept)))
      continue;
    throw UsageError(
        fmt::format("writes to {} cannot be kept, as runner {} has only a copy of the working "
                    "folder; keep a path of that host's, or add --runner local",
                    kept.string(), site.runner.name));
  }
  const auto image = fleet_.choose_image(order.job, site);
  if (const auto* refused = std::get_if<Unavailable>(&image)) return *refused;
  if (!site.runner.shares_files() || !order.job.image.empty()) {
    if (!portable_options_) portable_options_ = uv_.portable_options();
    order.job.index_options = *portable_options_;
  }
  if (task == Task::trial && revisions_ && !trial.lock.rev.empty()) {
    try {
      order.job.workload = workload_at(trial.lock);
      revisions_->adapt(order.job.lock, order.job.limits);
    } catch (const UsageError& error) {
      return Unavailable{error.what()};
    }
  }
  Limits asked = trial.limits;
  asked.step_loop = order.job.limits.step_loop;
  order.purpose = question_of(workload_, trial.lock, asked, site.identity + std::get<std::string>(image));
  if (in_place_) order.purpose += " in place";
  if (trial.round > 0) order.purpose += fmt::format(" round {}", trial.round);
  return order;
}

std::optional<Measured> Bench::find_stored(const Order& order, const Wanted& trial) {
  if (trial.reuse == Reuse::never) return std::nullopt;
  const Workload& workload = workload_at(trial.lock);
  const Runner& runner = order.sites[0].runner;
  auto stored = store_.find_trial(order.purpose, [&](const Settings& stamps) {
    return inputs_.are_unchanged(stamps, workload.folder, runner);
  });
  if (!stored) return std::nullopt;
  const Ending ending = stored->trial.ending;
  const bool would_repeat = ran_as_asked(ending) ||
                            (ending == Ending::oom && (trial.limits.memory || trial.lock.is_virtual)) ||
                            (ending == Ending::crash && trial.reuse == Reuse::always);
  if (!would_repeat) return std::nullopt;
  inputs_.add(stored->input_stamps, workload.folder, runner, sees_files_here(runner, order.job));
  if (revisions_ && !trial.lock.rev.empty()) revisions_->reconcile(stored->trial, trial.lock.rev);
  return Measured{std::move(stored->trial), true};
}

/// Nothing for a job that was picked up, and ran files that have changed since.
std::optional<Measured> Bench::keep(const std::string& question, const Job& job, Delivery& delivery) {
  RawTrial& raw = delivery.result.trial;
  TrialRecord record{{0, raw.ending, raw.problem, raw.log_tail, job.log, raw.seconds,
                      parse_series(raw.series_text), std::move(raw.recording)},
                     std::move(raw.series_text)};
  const Runner& runner = *delivery.runner;
  record.input_stamps = stamp_inputs(raw.inputs, job.workload.folder, delivery.files_as_of);
  record.input_stamps.merge(raw.input_stamps);
  if (delivery.was_picked_up && !inputs_.are_unchanged(record.input_stamps, job.workload.folder, runner))
    return std::nullopt;
  if (!fs::exists(job.log)) write_file(job.log, delivery.result.log);
  if (revisions_ && !job.lock.rev.empty()) revisions_->reconcile(record.trial, job.lock.rev);
  record.trial.id = store_.add_trial(question, job.lock, record);
  note_built_point(job.lock, cache_);
  inputs_.add(record.input_stamps, job.workload.folder, runner, sees_files_here(runner, job));
  return Measured{std::move(record.trial)};
}

void Bench::await(Order& order, const Wanted& trial, std::function<void(OrUnavailable<Measured>)> done) {
  order.job.log = store_.new_log();
  order.accept = [this, done = std::move(done), question = order.purpose,
                  job = order.job](Delivery& delivery) {
    if (delivery.result.end != JobEnd::done) {
      if (!delivery.was_picked_up) done(Unavailable{delivery.result.why});
      return !delivery.was_picked_up;
    }
    auto kept = keep(question, job, delivery);
    if (kept) done(std::move(*kept));
    return kept.has_value();
  };
  // A job that may have been stored already must not pass for a fresh one.
  if (trial.reuse == Reuse::never) order.purpose += " fresh";
  // A checkout does not outlive its command, so a job in one is not picked up.
  if (!order.job.workload.original_folder.empty()) order.purpose += order.job.workload.folder;
}

void Bench::measure_together(const std::vector<Errand>& errands) {
  std::vector<Order> orders;
  for (const auto& [bench, trial, done] : errands) {
    OrUnavailable<Order> ordered;
    try {
      ordered = bench->order_for(Task::trial, trial);
    } catch (const std::runtime_error& error) {
      ordered = Unavailable{error.what()};
    }
    if (const auto* refused = std::get_if<Unavailable>(&ordered)) {
      done(*refused);
      continue;
    }
    Order& order = orders.emplace_back(std::get<Order>(std::move(ordered)));
    bench->await(order, trial, done);
    order.give_up = [done = done](const std::string& why) { done(Unavailable{why}); };
  }
  if (!orders.empty()) errands[0].bench->fleet_.dispatcher().run(orders);
}

bool Bench::is_built(const Lock& lock) const { return membisect::is_built(lock, cache_); }

bool Bench::was_built(const Point& point) {
  if (!built_points_) built_points_ = points_built_in(cache_);
  return built_points_->contains(software_in(point));
}

std::vector<OrUnavailable<Measured>> Bench::measure_all(const std::vector<Wanted>& trials,
                                                        const std::vector<Wanted>& ahead) {
  std::vector<OrUnavailable<Measured>> results(trials.size());
  std::vector<Order> orders;
  for (std::size_t at = 0; at < trials.size(); ++at) {
    auto& result = results[at];
    auto ordered = order_for(Task::trial, trials[at]);
    auto* order = std::get_if<Order>(&ordered);
    if (order == nullptr) {
      result = std::get<Unavailable>(ordered);
    } else if (auto stored = find_stored(*order, trials[at])) {
      result = std::move(*stored);
    } else {
      await(*order, trials[at],
            [&result](OrUnavailable<Measured> measured) { result = std::move(measured); });
      orders.push_back(std::move(*order));
    }
  }
  for (const Wanted& later : orders.empty() ? std::vector<Wanted>{} : ahead) {
    auto ordered = order_for(Task::build, later);
    auto* order = std::get_if<Order>(&ordered);
    if (order == nullptr || order->sites[0].runner.kind != RunnerKind::local || is_built(later.lock))
      continue;
    order->sites.resize(1);
    order->accept = [](Delivery& /*delivery*/) { return true; };
    // If it is needed after all, it is built again, and fails where that matters.
    order->give_up = [](const std::string& /*why*/) {};
    orders.push_back(std::move(*order));
  }
  fleet_.dispatcher().run(orders);
  return results;
}

std::vector<Measured> Bench::measure_ends(const std::vector<Wanted>& trials) {
  std::vector<Measured> all;
  for (auto& measured : measure_all(trials)) {
    if (const auto* refused = std::get_if<Unavailable>(&measured)) {
      throw UsageError(fmt::format("cannot run {}; change its packages or the command, as {}",
                                   trials[all.size()].label, refused->why));
    }
    all.push_back(std::get<Measured>(std::move(measured)));
  }
  return all;
}

std::optional<Installed> Bench::inspect(const Lock& lock, const std::string& label) {
  const auto ordered = order_for(Task::inspect, {.lock = lock, .label = label});
  const auto* order = std::get_if<Order>(&ordered);
  if (order == nullptr) return std::nullopt;
  JobResult result = fleet_.ask(order->job, {{order->sites[0].runner}});
  return result.end == JobEnd::done ? std::optional(std::move(result.installed)) : std::nullopt;
}

std::optional<BuiltEnvironment> Bench::build_here(const Lock& lock, const std::string& label) {
  const auto ordered = order_for(Task::build, {.lock = lock, .label = label});
  const auto* order = std::get_if<Order>(&ordered);
  if (order == nullptr || order->sites[0].runner.kind != RunnerKind::local || !order->job.image.empty())
    return std::nullopt;
  JobResult result = fleet_.ask(order->job, {{order->sites[0].runner}});
  if (result.end != JobEnd::done) return std::nullopt;
  // The worker that held them has ended.
  hold_entry_around(result.built.python, cache_);
  hold_entry_around(fs::weakly_canonical(result.built.python), cache_);
  hold_entry_around(value_in(result.built.variables, companion_variable), cache_);
  return std::move(result.built);
}

}  // namespace membisect
