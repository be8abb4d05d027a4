#pragma once

#include <ATen/core/Tensor.h>

#include <unordered_map>

#include "harness/injected/recording_format/events.hpp"

namespace membisect::recording {

/// What only Python can do for a replay, in the order of replay.py.
enum class ReplayRequest : std::uint8_t { count_gpus, empty_cache, make_group, set_hooks };
using Host = Number (*)(int request, const Number* numbers, std::size_t count);

/// What a replay holds: the program's tensors, its process groups and the GPUs.
class ReplayState {
 public:
  ReplayState(Host host, bool needs_gpu) : host_(host), needs_gpu_(needs_gpu) {}

  Number ask(ReplayRequest request, const Numbers& numbers = {});

  /// Without a GPU, the CPU stands in for it.
  c10::Device device(Number recorded);
  bool has_gpus() { return device(0).is_cuda(); }

  /// Undefined for no id.
  at::Tensor at(Id id) const;
  [[nodiscard]] bool holds(Id id) const { return tensors_.count(id) != 0; }
  void hold(Id id, at::Tensor tensor);
  void drop(Id id) { tensors_.erase(id); }

  /// Zeros, which are valid as indices too.
  at::Tensor blank(const Shape& shape);
  at::Tensor make(const Input& input);

  std::vector<void*> groups;

 private:
  Host host_;
  bool needs_gpu_;
  Number gpus_ = -1;
  std::unordered_map<Id, at::Tensor> tensors_;
};

/// A scalar through which gradients reach `inputs`, and whose history keeps `saved` until they have.
at::Tensor junction_of(const std::vector<at::Tensor>& inputs, const std::vector<at::Tensor>& saved);

/// The same memory, with the junction as its history.
at::Tensor joined(const at::Tensor& output, const at::Tensor& junction);

}  // namespace membisect::recording
