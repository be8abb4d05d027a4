#include "cli/commands.hpp"
#include "cli/session.hpp"
#include "harness/config/env_text.hpp"
#include "harness/containers/containerfile.hpp"
#include "harness/environments/cache_upkeep.hpp"
#include "harness/system/installation.hpp"
#include "reports/cache_report.hpp"
#include "reports/description_report.hpp"
#include "reports/json_report.hpp"
#include "reports/terminal_progress.hpp"
#include "reports/text_report.hpp"

namespace membisect {

int env_show_command(const Arguments& arguments) {
  Config config = load_config(arguments);
  const EnvSpec spec = parse_env(arguments.environment, config, "ENV");
  if (spec.described && !arguments.resolves && !arguments.containerfile) {
    const std::string document = document_of_described(spec);
    print(arguments.json ? document : text_of_environment(document));
    return exit_code::answered;
  }
  // Other hosts are asked only when one is named.
  if (arguments.runner.empty())
    std::erase_if(config.runners, [](const Runner& runner) { return runner.kind != RunnerKind::local; });
  // Nothing is run, so nothing is stored in the working folder.
  const Scratch scratch(cache_folder() / "scratch");
  Store store(scratch.path());
  TerminalProgress progress;
  Bench bench({.folder = spec.image.empty() ? scratch.path() : fs::current_path()},
              resources_of(arguments, config), store, progress);
  const Lock lock = bench.resolve_ends({spec}, GpuChoice::real_if_there)[0];
  progress.clear();
  const std::string document = document_of(lock, spec.label);
  if (arguments.containerfile && arguments.json)
    throw UsageError("a Containerfile is no JSON; leave out --json");
  print(arguments.containerfile ? containerfile_of(lock)
        : arguments.json        ? document
                                : text_of_environment(document));
  return exit_code::answered;
}

int env_list_command(const Arguments& arguments) {
  const CacheContents contents = survey_cache(cache_folder());
  print(arguments.json ? document_of(contents) : text_of_cache(contents));
  return exit_code::answered;
}

int env_prune_command(const Arguments& arguments) {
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

}  // namespace membisect
