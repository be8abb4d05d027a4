#pragma once

#include "bisect/reduce/program.hpp"
#include "bisect/reduce/stage.hpp"
#include "harness/worker/claims.hpp"

namespace membisect {

/// What a candidate is run for.
enum class Purpose : std::uint8_t { bad_side, good_side, diagnosis };

/// Gives each candidate the quickest stage that can run it: forks where they work, else fresh processes.
class Stages {
 public:
  Stages(const Exhibit& exhibit, Workload workload, bool confines, Bench& bench, Progress& progress)
      : exhibit_(exhibit),
        workload_(std::move(workload)),
        confines_(confines),
        bench_(bench),
        progress_(progress) {}

  [[nodiscard]] bool may_fork() const { return may_fork_; }
  std::size_t width_for(const Program& program);

  /// The scripts' commands are alike.
  std::vector<Trial> run(Purpose purpose, const std::vector<Limits>& scripts);

  void stop_forking(const std::string& why);

 private:
  [[nodiscard]] const Witness& witness_for(Purpose purpose) const;
  Stage* forks_for(Purpose purpose);

  const Exhibit& exhibit_;
  Workload workload_;
  bool confines_;
  Bench& bench_;
  Progress& progress_;
  bool may_fork_ = true;
  std::optional<Claims> claims_;
  std::map<Settings, std::vector<RealCard>> cards_;  // by what was asked for
  std::map<Purpose, std::unique_ptr<Stage>> forks_;
};

}  // namespace membisect
