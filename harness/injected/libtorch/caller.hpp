#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "harness/injected/libtorch/replay_state.hpp"

namespace membisect::recording {

bool is_out_of_memory(const std::exception& error);

/// Makes recorded calls of one operator through this torch's dispatcher, whose schema may differ.
class Caller {
 public:
  /// Throws when this torch lacks it.
  explicit Caller(const Operator& recorded);

  /// Puts the tensors on the stage, and returns the work that a collective has begun, if any.
  c10::IValue call(const Call& call, ReplayState& state) const;

  [[nodiscard]] bool is_collective() const { return name_.rfind("c10d::", 0) == 0; }

 private:
  std::vector<c10::IValue> stack_for(const Call& call, ReplayState& state) const;
  void run(std::vector<c10::IValue>& stack, const Call& call, ReplayState& state) const;

  std::string name_;
  Operator recorded_;
  c10::OperatorHandle handle_;
  std::vector<std::size_t> sources_;  // for each parameter here, the recorded one; or beyond them
  bool shape_follows_values_ = false;
  bool checks_values_ = false;
};

}  // namespace membisect::recording
