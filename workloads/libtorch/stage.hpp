#pragma once

#include <ATen/core/Tensor.h>

#include <unordered_map>

#include "workloads/recording/events.hpp"

namespace membisect::recording {

/// What only Python can do for a replay, in the order of replay.py.
enum class Request : std::uint8_t { count_cards, empty_cache, make_group, set_hooks };
using Host = Number (*)(int request, const Number* numbers, std::size_t count);

/// What a replay holds: the program's tensors, its process groups and the cards.
class Stage {
 public:
  Stage(Host host, bool needs_gpu) : host_(host), needs_gpu_(needs_gpu) {}

  Number ask(Request request, const Numbers& numbers = {});

  /// Without a card, the CPU stands in for it.
  c10::Device device(Number recorded);
  bool has_cards() { return device(0).is_cuda(); }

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
  Number cards_ = -1;
  std::unordered_map<Id, at::Tensor> tensors_;
};

/// A scalar through which gradients reach `inputs`, and whose history keeps `saved` until they have.
at::Tensor junction_of(const std::vector<at::Tensor>& inputs, const std::vector<at::Tensor>& saved);

/// The same memory, with the junction as its history.
at::Tensor joined(const at::Tensor& output, const at::Tensor& junction);

}  // namespace membisect::recording
