#pragma once

#include <cassert>
#include <set>

#include "harness/inspect/snapshot/judge_snapshot.hpp"
#include "harness/inspect/snapshot/replay_plan.hpp"

namespace membisect::snapshot {

/// Does all that can be done with a snapshot, and asserts that its replay could be run. Throws Refused.
inline void exercise(std::string_view bytes) {
  const Snapshot contents = parse_snapshot(bytes);
  Inspection inspection = inspect(contents, mib);
  assert(!inspection.reason.empty());
  compare(inspection, {}, 0);
  std::set<recording::Id> held;
  plan_replay(contents, [&](const recording::Event& event) {
    if (const auto* call = std::get_if<recording::Call>(&event)) {
      const bool is_new = held.insert(call->outputs[0].id).second;
      assert(is_new && call->outputs[0].shape.sizes[0] >= 0);
    } else if (is(event, recording::Action::Kind::drop)) {
      const bool was_held = held.erase(std::get<recording::Action>(event).id) == 1;
      assert(was_held);
    }
  });
}

}  // namespace membisect::snapshot
