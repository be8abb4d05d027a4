#include "cli/arguments.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>

#include "cli/completion.hpp"
#include "cli/examples.hpp"
#include "model/errors.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

std::optional<std::int64_t> parse_count(std::string_view text) {
  std::int64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(count) : std::nullopt;
}

/// An option whose value `parse` must turn into something positive.
void add_quantity(CLI::App& app, const std::string& name, auto& target, auto parse,
                  const std::string& example, const std::string& help) {
  app.add_option_function<std::string>(
      name,
      [&target, name, parse, example](const std::string& text) {
        const auto value = parse(text);
        if (!value || *value <= 0)
          throw UsageError(fmt::format("{}: '{}' is not valid; write it like {}", name, text, example));
        target = *value;
      },
      help + ", such as " + example);
}

void add_output_options(CLI::App& app, Arguments& arguments) {
  app.add_flag("--json", arguments.json, "Print one JSON document and nothing else on stdout");
  app.add_option("--state", arguments.state, "Folder for results and logs (default .membisect)");
  app.add_option("--config", arguments.config, "Configuration (default: the nearest membisect.toml)");
}

void add_runner_option(CLI::App& app, Arguments& arguments) {
  app.add_option("--runner", arguments.runner, "Use only this runner of membisect.toml, or 'local'");
}

void add_trust_option(CLI::App& app, Arguments& arguments) {
  app.add_flag("--trust-urls", arguments.trusts_urls,
               "Install from the URLs and indexes that an ENV's file names");
}

void add_trial_options(CLI::App& app, Arguments& arguments) {
  add_output_options(app, arguments);
  add_runner_option(app, arguments);
  add_trust_option(app, arguments);
  app.add_flag("--network", arguments.network, "Let the workload use the network in a container");
  app.add_option("--keep-writes", arguments.keep_writes,
                 "A path below which the workload's writes are real; all others are discarded")
      ->allow_extra_args(false);
  Limits& limits = arguments.limits;
  app.add_option(
      "--workload", arguments.workload,
      "A workload in membisect.toml, a recording or a memory snapshot, in place of a command after --");
  add_quantity(app, "--steps", limits.steps, parse_count, "200", "Stop the workload after this many steps");
  add_quantity(app, "--duration", limits.duration, parse_duration, "90s",
               "Stop the workload after this long");
  add_quantity(app, "--timeout", limits.timeout, parse_duration, "10m", "Give up on a trial after this long");
  add_quantity(app, "--memory-limit", limits.memory, parse_size, "4G",
               "Count a trial as out of memory when its processes have more than this");
  auto* real = app.add_flag_callback(
      "--real", [&arguments] { arguments.gpus = GpuChoice::real; }, "Never use the virtual GPU");
  app.add_flag_callback(
         "--virtual", [&arguments] { arguments.gpus = GpuChoice::virtual_only; },
         "Use the virtual GPU even where the card is there")
      ->excludes(real);
  app.add_flag("--no-diagnose", arguments.no_diagnose, "Do not run the workload again to find the line");
  app.add_option_function<std::string>(
      "--step",
      [&limits](const std::string& place) {
        if (!contains(place, ":") || !parse_count(place.substr(place.rfind(':') + 1))) {
          throw UsageError(fmt::format("--step: '{}' is not FILE:LINE; write it like train.py:31", place));
        }
        limits.step_loop = place;
        limits.step_file = place.substr(0, place.rfind(':'));
      },
      "The loop to count as a step, as FILE:LINE");
}

void add_bundle_options(CLI::App& app, Arguments& arguments) {
  if (app.get_name() != "reduce") app.add_flag("--no-reduce", arguments.no_reduce, "Write no reproducer");
  add_quantity(app, "--reduce-budget", arguments.reduce_budget, parse_duration, "5m",
               "The time for making the reproducer");
  app.add_flag("--unconfined", arguments.unconfined,
               "Run the reducer's mutated programs with all your rights, where they cannot be isolated");
  app.add_option("--out", arguments.out, "The folder for the bundle or the report");
}

void add_matrix(CLI::App& app, Arguments& arguments) {
  CLI::App& matrix =
      *app.add_subcommand("matrix", "Compare each workload in each environment with its baseline");
  matrix.callback([&arguments] { arguments.subcommand = Subcommand::matrix; });
  add_matrix_options(matrix, arguments.matrix);
  add_bundle_options(matrix, arguments);
  add_trial_options(matrix, arguments);
}

void add_end_options(CLI::App& app, Arguments& arguments) {
  app.add_option("--good", arguments.good, "The ENV that is fine")->required(app.get_name() == "bisect");
  app.add_option("--bad", arguments.bad, "The ENV that grows")->required();
  app.add_flag("--fresh", arguments.fresh, "Use no stored trial");
  app.add_option_function<std::string>(
      "--metric",
      [&arguments](const std::string& name) {
        std::vector<std::string> names;
        for (const Metric metric : all_metrics) {
          if (names.emplace_back(name_of(metric)) == name) arguments.metric = metric;
        }
        if (!arguments.metric)
          throw UsageError(fmt::format("--metric: '{}' is not measured; {}", name, suggest(name, names)));
      },
      "The metric to follow, such as cpu.tensors or host.heap");
}

void add_reduce(CLI::App& app, Arguments& arguments) {
  CLI::App& reduce =
      *app.add_subcommand("reduce", "Make a minimal reproducer, and a bundle for a bug report");
  reduce.callback([&arguments] { arguments.subcommand = Subcommand::reduce; });
  add_end_options(reduce, arguments);
  add_bundle_options(reduce, arguments);
  add_trial_options(reduce, arguments);
}

void add_search_options(CLI::App& app, SearchOptions& search) {
  app.add_flag("--scan", search.scans, "Try every release between the ends, even when both are good");
  app.add_flag("--commits", search.commits, "Go on from the guilty release to the commit");
  app.add_flag("--explain", search.explains, "Say why each trial is chosen, and what is still open");
  app.add_flag_callback(
      "--no-newest", [&search] { search.tries_newest = false; }, "Do not try the culprit's newest release");
  app.add_option_function<std::vector<std::string>>(
         "--repository",
         [&search](const std::vector<std::string>& entries) {
           for (const std::string& entry : entries) {
             const std::size_t sign = entry.find('=');
             if (sign == 0 || sign >= entry.size() - 1)
               throw UsageError(fmt::format(
                   "--repository: '{}' is not PACKAGE=URL; write it like accelerate=~/src/accelerate",
                   entry));
             search.repositories[package_factor(entry.substr(0, sign))] = entry.substr(sign + 1);
           }
         },
         "A package's git repository for --commits, as PACKAGE=URL or PACKAGE=FOLDER")
      ->allow_extra_args(false);
}

void add_bisect(CLI::App& app, Arguments& arguments) {
  CLI::App& bisect = *app.add_subcommand(
      "bisect", "Find the change between two environments that brings the growth (the default)");
  add_end_options(bisect, arguments);
  bisect
      .add_option("--images", arguments.images, "The images to search, oldest first; a tag may have * in it")
      ->delimiter(',')
      ->allow_extra_args(false);
  add_quantity(bisect, "--peak-gap", arguments.peak_gap, parse_size, "2M",
               "Follow a peak that is higher by this much, in place of the usual margin");
  add_search_options(bisect, arguments.search);
  bisect.add_flag("--dry-run", arguments.dry_run,
                  "Say what differs and what the search would cost, and run nothing");
  add_bundle_options(bisect, arguments);
  add_trial_options(bisect, arguments);
}

void add_run(CLI::App& app, Arguments& arguments) {
  CLI::App& run = *app.add_subcommand("run", "Tell whether memory grows in one environment");
  run.callback([&arguments] { arguments.subcommand = Subcommand::run; });
  run.add_option("ENV", arguments.environment, "The environment")->required();
  add_quantity(run, "--min-growth", arguments.min_growth, parse_size, "1MiB",
               "Total growth below which a climb is no finding");
  run.add_flag("--in-place", arguments.in_place, "Run the workload once, with all its writes real");
  run.add_flag("--git-bisect")->description("Exit 128 in place of 2 and 3, so that git bisect run stops");
  add_trial_options(run, arguments);
}

void add_record(CLI::App& app, Arguments& arguments) {
  CLI::App& record = *app.add_subcommand("record", "Write a recording that replays without source or data");
  record.callback([&arguments] { arguments.subcommand = Subcommand::record; });
  record.add_option("ENV", arguments.environment, "The environment")->required();
  record.add_option("-o,--output", arguments.file, "The file to write")->required();
  add_trial_options(record, arguments);
}

void add_inspect(CLI::App& app, Arguments& arguments) {
  CLI::App& inspect = *app.add_subcommand(
      "inspect", "Read a PyTorch memory snapshot, a log with a CUDA OOM message, or an nvidia-smi CSV log");
  inspect.callback([&arguments] { arguments.subcommand = Subcommand::inspect; });
  inspect.add_option("FILE", arguments.file, "The snapshot or log")->required();
  inspect.add_option("--against", arguments.against, "An earlier or healthy snapshot to compare it with");
  inspect.add_option("--columns", arguments.columns,
                     "Of an nvidia-smi log without a header: the list given to --query-gpu");
  add_quantity(inspect, "--min-growth", arguments.min_growth, parse_size, "1MiB",
               "Total growth below which a climb is no finding");
  add_output_options(inspect, arguments);
}

void add_report(CLI::App& app, Arguments& arguments) {
  CLI::App& report = *app.add_subcommand("report", "Show a stored result again; without an ID, list them");
  report.callback([&arguments] { arguments.subcommand = Subcommand::report; });
  add_quantity(report, "ID", arguments.id, parse_count, "3", "The result's number");
  report.add_option("--out", arguments.out, "The folder for its report.html");
  add_output_options(report, arguments);
}

void add_env(CLI::App& app, Arguments& arguments) {
  CLI::App& env = *app.add_subcommand("env", "Look at environments, and free the disk that they take")
                       ->require_subcommand(1);
  CLI::App& show = *env.add_subcommand("show", "Say what an ENV means, and install nothing");
  show.callback([&arguments] { arguments.subcommand = Subcommand::env_show; });
  show.add_option("ENV", arguments.environment, "The environment")->required();
  show.add_flag("--containerfile", arguments.containerfile, "Print the recipe for an image of it");
  show.add_flag("--resolve", arguments.resolves, "For a file: what would be installed, not what it says");
  add_trust_option(show, arguments);
  add_runner_option(show, arguments);

  CLI::App& list = *env.add_subcommand("list", "List what is in the cache, with sizes");
  list.callback([&arguments] { arguments.subcommand = Subcommand::env_list; });

  CLI::App& prune = *env.add_subcommand("prune", "Remove from the cache what is not in use");
  prune.callback([&arguments] { arguments.subcommand = Subcommand::env_prune; });
  add_quantity(prune, "--to", arguments.prune_to, parse_size_with_unit, "10G",
               "Stop when the cache is this small");
  add_quantity(prune, "--unused", arguments.unused_days, parse_count, "30",
               "Only what has not been used for this many days");
  prune.add_flag("--downloads", arguments.prunes_downloads, "Also clear the caches of uv and micromamba")
      ->excludes(prune.add_flag("--dry-run", arguments.dry_run, "Say what would go, and remove nothing"));
  for (CLI::App* each : {&show, &list, &prune, &env}) add_output_options(*each, arguments);
}

void add_init(CLI::App& app, Arguments& arguments) {
  app.add_subcommand("init", "Write a first membisect.toml, for the command after --")
      ->callback([&arguments] { arguments.subcommand = Subcommand::init; });
}

void add_doctor(CLI::App& app, Arguments& arguments) {
  CLI::App& doctor =
      *app.add_subcommand("doctor", "Say what this machine and the runners can do, and what is missing");
  doctor.callback([&arguments] { arguments.subcommand = Subcommand::doctor; });
  doctor.add_flag("--offline", arguments.offline, "Do not ask the package index or other hosts");
  add_runner_option(doctor, arguments);
  add_output_options(doctor, arguments);
}

/// Puts the subcommand first, where the parser wants it, and supplies the default one.
void lead_with_subcommand(std::vector<std::string>& words, const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::App* subcommand : app.get_subcommands({})) names.push_back(subcommand->get_name());
  std::size_t at = 0;
  while (at < words.size() &&
         (words[at] == "--json" || words[at].starts_with("--state") || words[at].starts_with("--config"))) {
    at += words[at] == "--state" || words[at] == "--config" ? 2 : 1;
  }
  if (at >= words.size() || words[at].starts_with('-')) {
    if (words[0] != "-h" && words[0] != "--help" && words[0] != "--version")
      words.insert(words.begin(), "bisect");
    return;
  }
  if (std::ranges::count(names, words[at]) == 0)
    throw UsageError(fmt::format("unknown command '{}'; {}", words[at], suggest(words[at], names)));
  const auto subcommand = words.begin() + static_cast<std::ptrdiff_t>(at);
  std::rotate(words.begin(), subcommand, subcommand + 1);
}

[[noreturn]] void reject_extra(const CLI::App& subcommand, const std::string& word) {
  if (!word.starts_with('-'))
    throw UsageError(fmt::format(
        "unexpected '{}'; the workload's command goes after --, as in: -- python train.py", word));
  std::vector<std::string> options;
  for (const CLI::Option* option : subcommand.get_options()) {
    if (option->nonpositional()) options.push_back(option->get_name());
  }
  throw UsageError(
      fmt::format("'{}' has no option {}; {}", subcommand.get_name(), word, suggest(word, options)));
}

std::vector<GivenOption> options_shared_with(const CLI::App& bisect, const CLI::App& subcommand) {
  std::vector<GivenOption> given;
  std::map<const CLI::Option*, std::size_t> used;
  // It has an option once for each of its values.
  for (const CLI::Option* option : subcommand.parse_order()) {
    if (bisect.get_option_no_throw(option->get_name()) == nullptr) continue;
    const std::vector<std::string>& values = option->results();
    const std::size_t index = used[option]++;
    if (option->get_expected_min() == 0) {
      if (option->as<bool>()) given.push_back({option->get_name()});
    } else if (option->get_delimiter() != 0) {
      if (index == 0)
        given.push_back({option->get_name(), join(values, std::string(1, option->get_delimiter()))});
    } else {
      given.push_back({option->get_name(), values.at(index)});
    }
  }
  return given;
}

}  // namespace

std::optional<Arguments> parse_arguments(std::vector<std::string> words) {
  Arguments arguments;
  CLI::App app("Names the package and release that make a program's memory grow.", "membisect");
  app.set_version_flag("--version", "membisect " MEMBISECT_VERSION);
  app.require_subcommand(1);
  add_bisect(app, arguments);
  add_run(app, arguments);
  add_reduce(app, arguments);
  add_record(app, arguments);
  add_matrix(app, arguments);
  add_inspect(app, arguments);
  add_report(app, arguments);
  add_env(app, arguments);
  add_doctor(app, arguments);
  add_init(app, arguments);
  std::string shell;
  app.add_subcommand("completion", "Print the completion script for a shell")
      ->add_option("SHELL", shell, "bash, zsh or fish")
      ->required();
  add_examples(app);

  if (!words.empty() && words[0] == complete_word) {
    fmt::print("{}", completions_of(app, {words.begin() + 1, words.end()}));
    return std::nullopt;
  }
  if (const auto divider = std::ranges::find(words, "--"); divider != words.end()) {
    arguments.command.assign(divider + 1, words.end());
    words.erase(divider, words.end());
  }
  if (words.empty())
    throw UsageError(
        "give two environments, as in: membisect --good ENV --bad ENV -- python train.py (see membisect "
        "--help)");
  lead_with_subcommand(words, app);
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    // A misspelt option often shows first as a missing one.
    for (const CLI::App* subcommand : app.get_subcommands()) {
      if (const auto extra = subcommand->remaining(); !extra.empty()) reject_extra(*subcommand, extra[0]);
    }
    throw UsageError(fmt::format("{}; see membisect {} --help", error.what(), words[0]));
  }
  arguments.bisect_options = options_shared_with(*app.get_subcommand("bisect"), *app.get_subcommands().at(0));
  if (!app.got_subcommand("completion")) return arguments;
  fmt::print("{}", completion_script(shell));
  return std::nullopt;
}

bool asks_for_git_bisect(const std::vector<std::string>& words) {
  return std::ranges::find(words, "--git-bisect") < std::ranges::find(words, "--");
}

}  // namespace membisect
