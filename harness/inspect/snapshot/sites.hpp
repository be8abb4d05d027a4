#pragma once

#include "harness/inspect/snapshot/snapshot.hpp"
#include "model/inspection.hpp"

namespace membisect::snapshot {

/// Adds up bytes by the innermost line of the user's own code, or else the innermost outside torch.
class Tally {
 public:
  explicit Tally(const Snapshot& snapshot) : snapshot_(snapshot) {}

  /// Negative bytes take a block away.
  void add(StackId stack, Bytes bytes);

  /// The largest first.
  [[nodiscard]] std::vector<Holding> sites() const;

 private:
  const Snapshot& snapshot_;
  std::map<StackId, std::pair<Bytes, std::int64_t>> by_stack_;
};

/// Without bytes.
Holding site_of(const Snapshot& snapshot, StackId stack);

}  // namespace membisect::snapshot
