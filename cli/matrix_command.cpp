#include <fmt/format.h>

#include <algorithm>

#include "bisect/matrix/cell_report.hpp"
#include "bisect/matrix/follow_up.hpp"
#include "cli/commands.hpp"
#include "cli/matrix_folder.hpp"
#include "cli/repeat_command.hpp"
#include "cli/session.hpp"
#include "cli/stored_bisect.hpp"
#include "harness/system/installation.hpp"
#include "model/text.hpp"
#include "reports/json_report.hpp"
#include "reports/terminal_progress.hpp"

namespace membisect {
namespace {

/// As the configuration spells it.
std::string card_of(const Cell& cell) {
  return cell.spec.gpu.empty() ? "cpu" : cell.spec.gpu.contains("gpu") ? cell.spec.gpu.at("gpu") : "gpu";
}

/// Keeps the cells that have one of the wanted names. A name that no cell has is an error.
void keep_named(std::vector<Cell>& cells, const char* option, std::vector<std::string> wanted,
                const std::function<std::vector<std::string>(const Cell&)>& names_of) {
  std::erase(wanted, "");
  if (wanted.empty()) return;
  std::set<std::string> known;
  std::erase_if(cells, [&](const Cell& cell) {
    const std::vector<std::string> names = names_of(cell);
    known.insert(names.begin(), names.end());
    return std::ranges::find_first_of(names, wanted) == names.end();
  });
  for (const std::string& name : wanted) {
    if (!known.contains(name))
      throw UsageError(fmt::format("{} {}: the matrix has no such cell; {}", option, name,
                                   suggest(name, {known.begin(), known.end()})));
  }
}

std::vector<Cell> chosen_cells(const Config& config, const Arguments& arguments) {
  using Names = std::vector<std::string>;
  std::vector<Cell> cells = cells_of(config);
  Names cards{"cpu"};
  for (const Cell& cell : cells) cards.push_back(card_of(cell));
  for (const auto& [card, labels] : config.matrix->labels) {
    if (std::ranges::count(cards, card) == 0)
      throw UsageError(fmt::format("{}: no cell has the card '{}'; use the spelling of its 'gpu', or cpu",
                                   config.matrix->places.at("labels"), card));
  }
  const MatrixArguments& choice = arguments.matrix;
  keep_named(cells, "--workload", {arguments.workload},
             [](const Cell& cell) { return Names{cell.workload}; });
  keep_named(cells, "--gpu", {choice.gpu}, [](const Cell& cell) { return Names{card_of(cell)}; });
  keep_named(cells, "--cell", choice.cells, [](const Cell& cell) {
    return Names{cell.id, cell.workload + "@" + cell.env};
  });
  std::vector<Cell> shard;
  for (std::size_t at = choice.shard - 1; at < cells.size(); at += choice.shards) shard.push_back(cells[at]);
  return shard;
}

MatrixSettings settings_for(const Config& config, const Arguments& arguments) {
  constexpr Seconds usual_timeout = 3600;  // a cell that hangs must not hold up the night
  const MatrixTable& table = *config.matrix;
  Arguments each = arguments;
  Limits& limits = each.limits;
  if (!limits.steps) limits.steps = table.steps;
  if (!limits.duration) limits.duration = table.duration;
  if (!limits.timeout) limits.timeout = table.timeout.value_or(usual_timeout + limits.duration.value_or(0));
  return {resources_of(arguments, config), limits, arguments.gpus == GpuChoice::virtual_only,
          table.tolerance.value_or(usual_tolerance), [each, &config](const Cell& cell) mutable {
            each.workload = cell.workload;
            return workload_of(each, config);
          }};
}

int print_github_matrix(const std::vector<Cell>& cells, const MatrixTable& table,
                        const MatrixSettings& settings) {
  constexpr std::size_t most_jobs = 256;
  if (cells.size() > most_jobs) {
    throw UsageError(
        fmt::format("GitHub Actions runs at most {} jobs of a matrix, and this has {} cells; split it with "
                    "--gpu or --shard",
                    most_jobs, cells.size()));
  }
  std::vector<CellPlan> plans;
  for (const Cell& cell : cells) {
    const Track track = settings.track_of(cell);
    const std::string card = track.is_virtual ? "cpu" : card_of(cell);
    std::vector<std::string> labels{"self-hosted"};
    if (card != "cpu") labels.push_back(card);
    plans.push_back({track, cell.id, table.labels.contains(card) ? table.labels.at(card) : labels});
  }
  print(github_matrix(plans));
  return exit_code::answered;
}

int print_plan(const std::vector<Cell>& cells, const MatrixSettings& settings, const Arguments& arguments) {
  const Scratch scratch(cache_folder() / "scratch");
  Store store(Store::exists_in(arguments.state) ? fs::path(arguments.state) : scratch.path());
  TerminalProgress progress;
  const std::vector<CellPlan> plans = plan_cells(cells, settings, store, progress);
  progress.clear();
  print(arguments.json ? plan_document(plans) : plan_text(plans));
  return std::ranges::all_of(plans, [](const CellPlan& plan) { return plan.problem.empty(); })
             ? exit_code::answered
             : exit_code::cannot_tell;
}

int prune_series(const Arguments& arguments) {
  const int pruned =
      Store::exists_in(arguments.state) ? Store(arguments.state).prune(*arguments.matrix.prune_days) : 0;
  print(arguments.json ? fmt::format("{{\"schema\": {}, \"command\": \"matrix\", \"pruned\": {}}}\n",
                                     json_schema, pruned)
                       : fmt::format("Dropped the series and logs of {}; all verdicts are kept.\n",
                                     counted(pruned, "trial")));
  return exit_code::answered;
}

/// The ways of calling the matrix that end in its report.
class MatrixRun {
 public:
  MatrixRun(const std::vector<Cell>& cells, const MatrixSettings& settings, const Config& config,
            const Arguments& arguments)
      : cells_(cells),
        settings_(settings),
        config_(config),
        arguments_(arguments),
        store_(arguments.state),
        history_(store_),
        folder_(checked_report_folder(
            arguments.out.empty() ? fs::path(arguments.state) / "matrix" : fs::path(arguments.out), cells)) {}

  int run() {
    const MatrixArguments& mode = arguments_.matrix;
    if (!mode.merge.empty()) {
      merge();
    } else if (mode.accept || mode.report) {
      read_history();
      if (mode.accept) accept();
    } else {
      measure();
    }
    write_report(folder_, reports_, history_);
    progress_.clear();
    print(arguments_.json ? matrix_document(reports_, folder_) : matrix_text(reports_, folder_));
    const auto status_of = [](const CellReport& cell) { return cell.standing.status; };
    if (std::ranges::any_of(reports_, is_regression, status_of)) return exit_code::growth;
    return std::ranges::all_of(reports_, is_pass, status_of) ? exit_code::answered : exit_code::cannot_tell;
  }

 private:
  void reread(CellReport& report) {
    report = report_on(report.track, report.id, history_, settings_.tolerance);
  }

  void read_history() {
    for (const Cell& cell : cells_) {
      CellReport& report =
          reports_.emplace_back(report_on(settings_.track_of(cell), cell.id, history_, settings_.tolerance));
      if (report.nights.empty() && !history_.nights_of({cell.workload, cell.env, true}).empty())
        report.standing.reason = "it has been measured only on a virtual GPU; add --virtual";
    }
  }

  void accept() {
    for (CellReport& report : reports_) {
      if (report.nights.empty()) continue;
      Night night = report.nights.back();
      night.is_accepted = night.verdict == Verdict::flat || night.verdict == Verdict::grows;
      if (!night.is_accepted) {
        progress_.note(fmt::format("{} on {} keeps its baseline, as a night that is '{}' cannot be one",
                                   report.track.workload, report.track.env, name_of(night.verdict)));
        continue;
      }
      history_.amend(night);
      reread(report);
    }
  }

  /// A cell whose job died must not show the night before.
  void merge() {
    const std::vector<Track> merged = merge_nights(arguments_.matrix.merge, history_, progress_);
    for (const Cell& cell : cells_) {
      Track track = settings_.track_of(cell);
      const Track other{cell.workload, cell.env, !track.is_virtual};
      if (std::ranges::count(merged, track) == 0 && std::ranges::count(merged, other) > 0) track = other;
      CellReport& report = reports_.emplace_back(report_on(track, cell.id, history_, settings_.tolerance));
      if (std::ranges::count(merged, track) > 0) continue;
      report = {track, cell.id, report.nights, report.standing};
      report.standing.status = Status::missing;
      report.standing.reason = "no result of it was among those merged; see its job's log";
    }
  }

  void measure() {
    remove_nights(folder_);
    const std::set<std::string> measured = measure_cells(cells_, settings_, store_, progress_);
    read_history();
    for (std::size_t at = 0; at < cells_.size() && !arguments_.matrix.no_bisect; ++at) {
      CellReport& report = reports_[at];
      if (!is_regression(report.standing.status) || report.bisect) continue;
      // CI may end the job during a bisect.
      write_report(folder_, reports_, history_);
      write_nights(folder_, reports_, measured, history_);
      history_.amend(bisected(cells_[at], report));
      reread(report);
    }
    write_nights(folder_, reports_, measured, history_);
  }

  /// The cell's last night with its bisect. One that fails is tried again on the next night.
  Night bisected(const Cell& cell, const CellReport& report) {
    Night night = report.nights.back();
    progress_.note(
        fmt::format("{} on {} has regressed: {}", cell.workload, cell.env, report.standing.reason));
    try {
      FollowUp follow_up = follow_up_on(cell, report, settings_, store_, progress_);
      night.bisect_note = follow_up.note;
      if (!follow_up.options) return night;
      follow_up.options->diagnose = !arguments_.no_diagnose;
      Arguments for_bundle = arguments_;
      for_bundle.out = history_.bundle_of(night);
      const auto repeat = command_to_repeat(arguments_, config_, cell.workload, *follow_up.options);
      Bench bench(settings_.workload_of(cell), settings_.resources, store_, progress_);
      night.bisect =
          bisect_and_store(*follow_up.options, repeat, for_bundle, bench, store_, progress_).stored.id;
      bench.finish();
    } catch (const std::runtime_error& error) {
      night.bisect_note =
          fmt::format("the bisect failed, and is tried again on the next night: {}", error.what());
    }
    return night;
  }

  const std::vector<Cell>& cells_;
  const MatrixSettings& settings_;
  const Config& config_;
  const Arguments& arguments_;
  Store store_;
  History history_;
  fs::path folder_;
  TerminalProgress progress_;
  CellReports reports_;
};

}  // namespace

int matrix_command(const Arguments& arguments) {
  if (!arguments.command.empty())
    throw UsageError(
        "the matrix runs the workloads of membisect.toml; put the command in a [workload.NAME] there");
  if (arguments.matrix.prune_days) return prune_series(arguments);
  const Config config = load_config(arguments);
  const std::vector<Cell> cells = chosen_cells(config, arguments);
  const MatrixSettings settings = settings_for(config, arguments);
  if (arguments.matrix.github_matrix) return print_github_matrix(cells, *config.matrix, settings);
  if (arguments.matrix.dry_run) return print_plan(cells, settings, arguments);
  return MatrixRun(cells, settings, config, arguments).run();
}

}  // namespace membisect
