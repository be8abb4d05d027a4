#pragma once

#include "harness/util/diff_line_map.hpp"
#include "harness/util/git_repository.hpp"
#include "harness/util/scratch.hpp"
#include "model/results.hpp"

namespace membisect {

/// The workload at other revisions of its source, each in a checkout that lasts as long as this object.
class Checkouts {
 public:
  /// Checkouts go below `state`. Throws UsageError when the workload is in no repository.
  Checkouts(Workload workload, const fs::path& state, Progress& progress);

  [[nodiscard]] const GitRepository& repository() const { return repository_; }

  /// The revision of each ENV; for one that names none, the work tree's. All trials' loops are then known by
  /// where they stand in the last.
  std::vector<std::string> settle(const std::vector<EnvSpec>& specs);

  /// Files that git does not track, such as data, are there as they are in the work tree.
  const Workload& workload_at(const std::string& revision);

  /// Points what names the work tree at the revision's checkout, and `--step` at where that loop is there.
  void adapt(ResolvedEnv& environment, TrialSpec& trial_spec);

  /// Renames the trial's loops, and makes it a mismatch if it ran source of the work tree.
  void reconcile(Trial& trial, const std::string& revision);

 private:
  struct Checkout {
    fs::path top;
    Workload workload;
  };

  const Checkout& checkout_of(const std::string& revision);
  void clear_for_checkout(const fs::path& copy) const;
  std::optional<SourceLine> follow(const SourceLine& loop, const std::string& from, const std::string& to);

  Workload workload_;
  GitRepository repository_;
  std::set<std::string> tracked_;
  fs::path state_;
  Scratch scratch_;
  Progress& progress_;
  std::string reference_;
  std::map<std::string, Checkout> checkouts_;
  std::map<std::pair<std::string, std::string>, DiffLineMap> moves_;
};

}  // namespace membisect
