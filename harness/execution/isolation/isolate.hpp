#pragma once

#include "harness/util/isolation_request.hpp"

namespace membisect {

/// The supervisor's part of a trial's isolation.
///
/// Three things work together. Where mounts can be had, all are made read-only and overlays take the writes.
/// The probe takes those that no overlay does, and sends them to copies. And unless all is read-only, the
/// write guard has the kernel refuse whatever gets past the probe.
class IsolatedView {
 public:
  /// Throws std::system_error when it cannot be had.
  explicit IsolatedView(Isolation request);
  IsolatedView(const IsolatedView&) = delete;
  IsolatedView& operator=(const IsolatedView&) = delete;
  ~IsolatedView();

  /// For the child that is to become the command. On failure, errno says why.
  [[nodiscard]] bool enter() const;

 private:
  void write_shared_view() const;

  Isolation request_;
  std::vector<std::filesystem::path> overlaid_;
  std::filesystem::path shared_memory_copies_;
  bool needs_guard_ = true;
};

}  // namespace membisect
