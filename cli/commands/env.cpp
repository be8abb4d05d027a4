#include "cli/commands.hpp"
#include "cli/common.hpp"
#include "harness/environments/install/cache_upkeep.hpp"
#include "harness/environments/spec/env_text.hpp"
#include "harness/execution/containers/containerfile.hpp"
#include "harness/util/installation.hpp"
#include "reports/cache_report.hpp"
#include "reports/description_report.hpp"
#include "reports/json_report.hpp"
#include "reports/terminal_progress.hpp"
#include "reports/text_report.hpp"

namespace membisect {
namespace {

struct EnvArguments : RunnerOptions {
  std::string environment;
  bool containerfile = false;
  bool resolves = false;
};

int env_show_command(const EnvArguments& arguments) {
  Config config = load_config(arguments);
  const EnvSpec spec = parse_env(arguments.environment, config, "ENV");
  if (spec.described && !arguments.resolves && !arguments.containerfile) {
    const std::string document = document_of_described(spec);
    print(arguments.json ? document : text_of_environment(document));
    return exit_code::answered;
  }
  // Other hosts are asked only when one is named.
  if (arguments.runner.empty())
    std::erase_if(config.runners, [](const Runner& runner) { return !runner.is_local(); });
  // Nothing is run, so nothing is stored in the working folder.
  const Scratch scratch(cache_folder() / "scratch");
  Store store(scratch.path());
  TerminalProgress progress;
  Harness harness({.folder = spec.image.empty() ? scratch.path() : fs::current_path()},
                  resources_of(arguments, config), store, progress);
  const ResolvedEnv environment = harness.environments.resolve_endpoints({spec}, GpuChoice::real_if_there)[0];
  progress.clear();
  const std::string document = document_of(environment, spec.label);
  if (arguments.containerfile && arguments.json)
    throw UsageError("a Containerfile is no JSON; leave out --json");
  print(arguments.containerfile ? containerfile_of(environment)
        : arguments.json        ? document
                                : text_of_environment(document));
  return exit_code::answered;
}

int env_list_command(const OutputOptions& arguments) {
  const CacheContents contents = survey_cache(cache_folder());
  print(arguments.json ? document_of(contents) : text_of_cache(contents));
  return exit_code::answered;
}

struct PruneArguments : OutputOptions {
  std::optional<Bytes> prune_to;
  std::optional<std::int64_t> unused_days;
  bool prunes_downloads = false;
  bool dry_run = false;
};

int env_prune_command(const PruneArguments& arguments) {
  constexpr Seconds day = 24 * 60 * 60;
  PruneRule rule{.down_to = arguments.prune_to, .is_dry_run = arguments.dry_run};
  if (arguments.unused_days) rule.unused = static_cast<Seconds>(*arguments.unused_days) * day;
  // An installer may be reading them.
  if (arguments.prunes_downloads && is_any_entry_held(cache_folder()))
    throw UsageError("another membisect is using the cache; wait for it to end, or leave out --downloads");
  if (arguments.prunes_downloads) Uv({}, {}).check_downloads_are_alone();
  Pruning pruning = prune_cache(cache_folder(), rule);
  if (arguments.prunes_downloads) {
    const auto free_space = [] { return static_cast<Bytes>(fs::space(cache_folder()).available); };
    const Bytes before = free_space();
    Uv({}, {}).clear_downloads();
    if (has_micromamba()) micromamba_clear_downloads();
    pruning.freed += std::max<Bytes>(free_space() - before, 0);
    pruning.left_in_downloads = 0;
  }
  print(arguments.json ? document_of(pruning) : text_of_pruning(pruning));
  return exit_code::answered;
}

}  // namespace

void add_env_command(CLI::App& app, Action& chosen) {
  CLI::App& env = *app.add_subcommand("env", "Look at environments, and free the disk that they take")
                       ->require_subcommand(1);
  const auto shared = std::make_shared<OutputOptions>();
  CLI::App& show = *env.add_subcommand("show", "Say what an ENV means, and install nothing");
  auto& arguments = bind_command(show, chosen, env_show_command);
  show.add_option("ENV", arguments.environment, "The environment")->required();
  show.add_flag("--containerfile", arguments.containerfile, "Print the recipe for an image of it");
  show.add_flag("--resolve", arguments.resolves, "For a file: what would be installed, not what it says");
  add_trust_option(show, arguments);
  add_runner_option(show, arguments);

  CLI::App& list = *env.add_subcommand("list", "List what is in the cache, with sizes");
  auto& listing = bind_command(list, chosen, env_list_command);

  CLI::App& prune = *env.add_subcommand("prune", "Remove from the cache what is not in use");
  auto& pruning = bind_command(prune, chosen, env_prune_command);
  add_quantity(prune, "--to", pruning.prune_to, parse_size_with_unit, "10G",
               "Stop when the cache is this small");
  add_quantity(prune, "--unused", pruning.unused_days, parse_count, "30",
               "Only what has not been used for this many days");
  prune.add_flag("--downloads", pruning.prunes_downloads, "Also clear the caches of uv and micromamba")
      ->excludes(prune.add_flag("--dry-run", pruning.dry_run, "Say what would go, and remove nothing"));
  // They may also stand before the second word.
  for (const auto& [command, options] : std::array<std::pair<CLI::App*, OutputOptions*>, 3>{
           {{&show, &arguments}, {&list, &listing}, {&prune, &pruning}}}) {
    add_output_options(*command, *options);
    command->preparse_callback([shared, target = options](std::size_t) { *target = *shared; });
  }
  add_output_options(env, *shared);
  for (const char* name : {"--json", "--state", "--config"}) env.get_option(name)->trigger_on_parse();
}

}  // namespace membisect
