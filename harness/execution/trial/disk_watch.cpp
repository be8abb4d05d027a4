#include "harness/execution/trial/disk_watch.hpp"

#include <fmt/format.h>

#include "model/text.hpp"

namespace membisect {
namespace {

[[noreturn]] void fail_for_changes(const TrialPlan& plan) {
  throw Failure(fmt::format(
      "the disk of {} is full, where what a trial writes is held until it ends; free some space, or set "
      "MEMBISECT_CACHE to a folder on a larger disk, then run the same command again",
      plan.scratch.parent_path().string()));
}

}  // namespace

void require_free_disk(const TrialPlan& plan) {
  if (fs::space(plan.scratch).available < mib) fail_for_changes(plan);
  if (fs::space(plan.log).available < mib) {
    throw Failure(fmt::format("the disk of {} is full; free some space, then run the same command again",
                              plan.log.string()));
  }
}

void require_other_cause(const TrialPlan& plan) {
  const std::string tail = tail_of_file(plan.log, 16 * kib);
  for (const std::string_view line : split(tail, '\n')) {
    const auto has = [&](const char* words) { return contains(line, words); };
    // Shared memory that runs out is the program's own doing. The last of these is torch.save's.
    if (has("shm") || has("shared memory") || has("</torch_")) continue;
    if (has("No space left on device") || has("Disk quota exceeded") ||
        has("PytorchStreamWriter failed writing"))
      fail_for_changes(plan);
  }
}

}  // namespace membisect
