#include "cli/bundling.hpp"

#include <fmt/format.h>

#include "bisect/reduce/reduction.hpp"
#include "cli/bundle_folder.hpp"
#include "cli/carried_recording.hpp"
#include "cli/private_facts.hpp"
#include "harness/config/workload_choice.hpp"
#include "harness/containers/containerfile.hpp"
#include "reports/bundle.hpp"

namespace membisect {

Bundled store_with_bundle(const std::string& document, const BisectResult& result,
                          const std::vector<std::string>& repeat, const Arguments& arguments, Bench& bench,
                          Store& store, Progress& progress) {
  StoredResult stored = store.add_result(document);
  const std::optional<Exhibit>& exhibit = result.exhibit;
  if (!exhibit) return {stored};
  const Scrubber scrub(private_facts(result, bench.workload_at(exhibit->bad.lock), repeat));
  const Reproducer carried = carried_recording(bench.workload(), scrub);
  const auto save = [&](Reproducer made) {
    made.files.insert(carried.files.begin(), carried.files.end());
    made.note += (made.note.empty() || carried.note.empty() ? "" : "\n") + carried.note;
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
  save({});
  if (arguments.no_reduce) return {stored};
  const ReduceOptions options{arguments.reduce_budget,
                              !arguments.unconfined,
                              arguments.fresh,
                              store.folder(),
                              scrub.secrets(),
                              [&](std::string text) { return scrub.anonymous(std::move(text)); },
                              save};
  const Reproducer made = reduce(*exhibit, options, bench, progress);
  save(made);
  return {stored, made.is_verified()};
}

}  // namespace membisect
