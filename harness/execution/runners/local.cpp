#include "harness/execution/runners/backend.hpp"
#include "harness/execution/worker/execute.hpp"

namespace membisect {
namespace {

/// The worker does the job itself, so the job ends with it.
class LocalBackend : public Backend {
 public:
  JobResult attend(const Job& job, Progress& progress) const override { return execute(job, progress); }
  void cancel(const Job& /*job*/, const JobFolder& /*folder*/) const override {}
};

}  // namespace

const Backend& local_backend() {
  static const LocalBackend backend;
  return backend;
}

}  // namespace membisect
