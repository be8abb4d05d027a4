#include "bisect/matrix/nightly.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <list>

#include "bisect/matrix/figures.hpp"
#include "harness/config/workload_choice.hpp"
#include "harness/environments/downloads.hpp"
#include "harness/system/digest.hpp"
#include "harness/system/installation.hpp"
#include "harness/trial/gpu_launch.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

std::string time_now() {
  using std::chrono::system_clock;
  const auto now = std::chrono::floor<std::chrono::microseconds>(system_clock::now());
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:06}Z", fmt::gmtime(system_clock::to_time_t(now)),
                     now.time_since_epoch().count() % 1'000'000);
}

/// A cell, resolved on a bench of its own, since cells share neither a Python nor a kind of card.
struct Resolved {
  Resolved(const Cell& cell, const MatrixSettings& settings, Store& store, Progress& progress)
      : label(fmt::format("{} on {}", cell.workload, cell.env)), problem(cell.problem) {
    if (!problem.empty()) return;
    try {
      const Workload workload = settings.workload_of(cell);
      check_workload(workload, cell.spec);
      lock = bench.emplace(workload, settings.resources, store, progress)
                 .resolve_ends({cell.spec}, settings.gpus_for(cell))[0];
    } catch (const std::runtime_error& error) {
      problem = error.what();
    }
  }

  std::string label;
  std::string problem;
  std::optional<Bench> bench;
  std::optional<Lock> lock;
};

class Round {
 public:
  Round(const MatrixSettings& settings, Store& store, Progress& progress)
      : settings_(settings), store_(store), history_(store), progress_(progress) {}

  std::set<std::string> run(const std::vector<Cell>& cells) {
    std::vector<Bench::Errand> errands;
    for (const Cell& cell : cells) {
      Resolved& resolved = resolved_.emplace_back(cell, settings_, store_, progress_);
      NightRecord record{settings_.track_of(cell), {.id = random_name(), .time = time_now()}, resolved.lock};
      if (!resolved.lock) {
        record.night.reason = resolved.problem;
        keep(record, resolved);
        continue;
      }
      const Workload& workload = resolved.bench->workload();
      record.night.rev = resolved.lock->rev.empty() ? revision_of(workload) : resolved.lock->rev;
      const Limits& limits = settings_.limits;
      record.night.setup =
          digest(fmt::format("{} {} {} {} {}",
                             workload.recording.empty() ? shell_quoted(workload.command) : "",
                             limits.steps.value_or(0), limits.step_loop, limits.duration.value_or(0),
                             limits.memory.value_or(0)))
              .substr(0, 12);
      errands.push_back(errand_for(resolved, record.night, "", [this, record, &resolved](const Night& night) {
        after_first({record.track, night, record.lock}, resolved);
      }));
    }
    Bench::measure_together(errands);
    Bench::measure_together(repeats_);
    for (Resolved& resolved : resolved_) {
      if (resolved.lock) resolved.bench->finish();
    }
    return ids_;
  }

 private:
  const std::string& revision_of(const Workload& workload) {
    const auto [known, is_new] = revisions_.try_emplace(workload.folder);
    if (!is_new || !workload.recording.empty()) return known->second;
    try {
      if (const auto repository = Repository::holding(workload.folder))
        known->second = repository->work_tree_revision();
    } catch (const UsageError& error) {
      progress_.note(fmt::format("the workload's revision is not recorded: {}", error.what()));
    }
    return known->second;
  }

  Bench::Errand errand_for(Resolved& resolved, const Night& blank, const std::string& why,
                           const std::function<void(const Night&)>& done) const {
    return {&*resolved.bench,
            {*resolved.lock, settings_.limits, Reuse::never, resolved.label + why},
            [this, blank, done](const OrUnavailable<Measured>& measured) {
              Night night = blank;
              if (const auto* ran = std::get_if<Measured>(&measured)) {
                take_trial(night, ran->trial, settings_.limits.step_loop);
              } else {
                night.verdict = Verdict::broken;
                night.reason = std::get<Unavailable>(measured).why;
              }
              done(night);
            }};
  }

  void after_first(const NightRecord& record, Resolved& resolved) {
    std::vector<Night> nights = history_.nights_of(record.track);
    nights.push_back(record.night);
    if (!needs_second_trial(standing_of(nights, settings_.tolerance).status)) return keep(record, resolved);
    repeats_.push_back(errand_for(
        resolved, record.night, " again, to confirm", [this, record, &resolved](const Night& second) {
          keep({record.track, after_repeat(record.night, second), record.lock}, resolved);
        }));
  }

  void keep(const NightRecord& record, const Resolved& resolved) {
    history_.add({record});
    ids_.insert(record.night.id);
    progress_.note(fmt::format("{}: {}, {}", name_of(record.night.verdict), resolved.label,
                               split(record.night.reason, '\n')[0]));
  }

  const MatrixSettings& settings_;
  Store& store_;
  History history_;
  Progress& progress_;
  std::list<Resolved> resolved_;
  std::vector<Bench::Errand> repeats_;
  std::map<fs::path, std::string> revisions_;
  std::set<std::string> ids_;
};

/// `fetched` holds the runners and files that earlier cells account for.
std::optional<Bytes> download_for(Resolved& resolved, const Runner& runner, std::set<std::string>& fetched) {
  const Lock lock = installable(*resolved.lock);
  const bool uses_own_cache =
      runner.shares_files() && runner.cache.empty() && runner.image.empty() && lock.image.reference.empty();
  if (uses_own_cache && is_built(lock, cache_folder())) return 0;
  const auto files = downloads_for(lock, resolved.bench->uv());
  if (!files) return std::nullopt;
  Bytes total = 0;
  for (const auto& [url, size] : *files) total += fetched.insert(runner.name + " " + url).second ? size : 0;
  return total;
}

}  // namespace

std::set<std::string> measure_cells(const std::vector<Cell>& cells, const MatrixSettings& settings,
                                    Store& store, Progress& progress) {
  return Round(settings, store, progress).run(cells);
}

std::vector<CellPlan> plan_cells(const std::vector<Cell>& cells, const MatrixSettings& settings, Store& store,
                                 Progress& progress) {
  std::vector<CellPlan> plans;
  std::set<std::string> fetched;
  for (const Cell& cell : cells) {
    Resolved resolved(cell, settings, store, progress);
    CellPlan& plan = plans.emplace_back(CellPlan{.track = settings.track_of(cell),
                                                 .id = cell.id,
                                                 .environment = resolved.lock,
                                                 .problem = resolved.problem});
    const std::vector<Night> nights = History(store).nights_of(plan.track);
    if (const auto baseline = standing_of(nights, settings.tolerance).baseline)
      plan.baseline = nights[*baseline].time;
    for (const Night& night : nights) {
      if (night.is_measured()) plan.seconds = night.seconds;
    }
    if (!resolved.lock) continue;
    const Runner runner = resolved.bench->placement().sites_for(resolved.lock->hardware).at(0).runner;
    plan.runner = runner.name;
    plan.download = download_for(resolved, runner, fetched);
  }
  return plans;
}

}  // namespace membisect
