#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace membisect::probe {

// Keeps track of the operator of PyTorch's that each thread is in, and of the tensor that it is making.

/// Does nothing until torch has been loaded, or after the first time. `on_backward` is called as any thread
/// begins a node of a backward pass.
void watch_operators(void (*on_backward)());

struct Operators {
  const char* inner = "";  // that computes the tensor, and does not merely allocate it
  const char* outer = "";  // that the program called
  bool is_in_backward = false;
};
Operators current_operators();

struct TensorType {
  std::array<std::int64_t, 8> sizes{};
  std::uint8_t dimensions = 0;
  std::uint8_t dtype = 0;  // one more than c10::ScalarType, or 0 where it is not known
  bool is_tensor = false;
};

/// The tensor that a new block of that size is for, if any.
TensorType tensor_in(std::size_t block_size);

}  // namespace membisect::probe
