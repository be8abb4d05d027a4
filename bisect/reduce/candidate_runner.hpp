#pragma once

#include "bisect/reduce/program.hpp"
#include "harness/execution/worker/claims.hpp"
#include "harness/trials/harness.hpp"

namespace membisect {

/// Ends a reduction, and says why.
struct NoReproducer : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// What a candidate is run for.
enum class Purpose : std::uint8_t { bad_side, good_side, diagnosis };

/// Gives each candidate to the quickest runner that can run it: forks where they work, else fresh processes.
class CandidateRunner {
 public:
  CandidateRunner(const ReproCase& repro_case, Workload workload, bool confines, Harness& harness,
                  Progress& progress)
      : repro_case_(repro_case),
        workload_(std::move(workload)),
        confines_(confines),
        harness_(harness),
        progress_(progress) {}

  [[nodiscard]] bool may_fork() const { return may_fork_; }
  std::size_t width_for(const Program& program);

  /// The scripts' commands are alike. Throws NoReproducer when nothing can run.
  std::vector<Trial> run(Purpose purpose, const std::vector<TrialSpec>& scripts);

  void stop_forking(const std::string& why);

 private:
  [[nodiscard]] const MeasuredEnv& side_for(Purpose purpose) const;
  TrialRunner* forks_for(Purpose purpose);

  const ReproCase& repro_case_;
  Workload workload_;
  bool confines_;
  Harness& harness_;
  Progress& progress_;
  bool may_fork_ = true;
  std::optional<ResourceLeases> leases_;
  std::map<StringMap, std::vector<RealGpu>> gpus_;  // by what was asked for
  std::map<Purpose, std::unique_ptr<TrialRunner>> forks_;
};

}  // namespace membisect
