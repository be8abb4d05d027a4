#include "cli/bundling.hpp"

#include <fmt/format.h>
#include <pwd.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "bisect/reduce/reduction.hpp"
#include "cli/bundle_folder.hpp"
#include "harness/config/workload_choice.hpp"
#include "harness/containers/containerfile.hpp"
#include "harness/system/installation.hpp"
#include "reports/bundle.hpp"

namespace membisect {
namespace {

PrivateFacts private_facts(const Exhibit& exhibit, const Workload& workload) {
  utsname system{};
  uname(&system);
  const passwd* account = getpwuid(geteuid());
  const std::string user = environment_variable("USER");
  const Settings shell = inherited_environment();
  PrivateFacts facts{workload.folder,
                     environment_variable("HOME"),
                     user.empty() && account != nullptr ? account->pw_name : user,
                     {system.nodename},
                     {shell.begin(), shell.end()},
                     workload.command};
  for (const Witness* side : {&exhibit.bad, exhibit.good ? &*exhibit.good : &exhibit.bad}) {
    facts.hosts.insert(side->trial.series.origin.host);
    for (const Settings* values : {&side->lock.env, &side->lock.vars, &workload.variables})
      facts.variables.insert(facts.variables.end(), values->begin(), values->end());
    for (const auto& [factor, value] : contents_of(side->lock))
      facts.public_words.insert({factor, value_in(side->lock.hardware, factor)});
  }
  return facts;
}

}  // namespace

std::vector<std::string> command_to_repeat(const std::string& good, const std::string& bad,
                                           const Arguments& arguments, const Workload& workload) {
  std::vector<std::string> words{"membisect"};
  const auto add = [&](const char* option, const std::string& value) {
    if (!value.empty()) words.insert(words.end(), {option, value});
  };
  const auto number = [](const auto& value) { return value ? fmt::format("{}", *value) : ""; };
  if (arguments.subcommand == Subcommand::reduce) words.emplace_back("reduce");
  add("--good", good);
  add("--bad", bad);
  add("--metric", arguments.metric ? std::string(name_of(*arguments.metric)) : "");
  add("--peak-gap", arguments.peak_gap > 0 ? std::to_string(arguments.peak_gap) : "");
  add("--steps", number(arguments.limits.steps));
  add("--step", arguments.limits.step_loop);
  add("--duration", number(arguments.limits.duration));
  add("--memory-limit", number(arguments.limits.memory));
  add("--images", fmt::format("{}", fmt::join(arguments.images, ",")));
  if (arguments.gpus == GpuChoice::virtual_only) words.emplace_back("--virtual");
  if (arguments.trusts_urls) words.emplace_back("--trust-urls");
  add("--workload", workload.recording);
  if (workload.recording.empty()) {
    words.emplace_back("--");
    words.insert(words.end(), workload.command.begin(), workload.command.end());
  }
  return words;
}

Bundled store_with_bundle(const std::string& document, const std::optional<Exhibit>& exhibit,
                          const std::vector<std::string>& repeat, const Arguments& arguments, Bench& bench,
                          Store& store, Progress& progress) {
  StoredResult stored = store.add_result(document);
  if (!exhibit) return {stored};
  const Scrubber scrub(private_facts(*exhibit, bench.workload()));
  const auto save = [&](const Reproducer& made) {
    BundleFacts facts{bundle_folder(arguments, store, stored.id, bench.workload(), progress), repeat,
                      std::nullopt, made.bad ? made.bad->lock : exhibit->bad.lock, made};
    if (exhibit->good) facts.good = made.good ? made.good->lock : exhibit->good->lock;
    const auto launch_in = [&](const Lock& lock) {
      return expand_command(made.launch, placeholders(lock.vars, lock.hardware));
    };
    if (facts.good) facts.good_launch = launch_in(*facts.good);
    facts.reproducer.launch = facts.bad_launch = launch_in(facts.bad);
    stored.document = with_bundle(document, facts);
    write_bundle(facts.folder, bundle_files(stamped_document(stored.document, stored.id, stored.created),
                                            facts, containerfile_of, scrub));
    store.amend_result(stored.id, stored.document);
  };
  Reproducer made = unreduced(bench.workload());
  save(made);
  if (arguments.no_reduce) return {stored};
  const ReduceOptions options{
      arguments.reduce_budget, !arguments.unconfined, arguments.fresh, store.folder(), scrub, save};
  made = reduce(*exhibit, options, bench, progress);
  save(made);
  return {stored, made.is_verified()};
}

}  // namespace membisect
