#include "workloads/replay.hpp"

#include "model/errors.hpp"

namespace membisect {

Workload replay_of(Workload workload, const Limits& /*limits*/, const std::filesystem::path& /*state*/,
                   Progress& /*progress*/) {
  throw Failure("this build cannot replay " + workload.recording);
}

}  // namespace membisect
