#pragma once

#include <ATen/core/function_schema.h>

#include <map>

#include "harness/injected/libtorch/tracker.hpp"
#include "harness/injected/recording_format/contents.hpp"

namespace membisect::recording {

enum class Treatment : std::uint8_t {
  recorded,
  opaque,       // only its results are described
  transparent,  // the operators that it calls are recorded
};

/// What the recorder knows of one operator.
struct OperatorInfo {
  explicit OperatorInfo(c10::FunctionSchema of);

  c10::FunctionSchema schema;
  Treatment treatment = Treatment::recorded;
  bool is_collective = false;
  std::vector<Reading> readings;  // by argument
  Number number = -1;             // until it is first recorded
};

using Arguments = c10::ArrayRef<const c10::IValue>;
using Groups = std::map<const void*, Number>;

/// A subclass with `__torch_dispatch__`, or one of functorch's: it stands for other tensors.
bool is_wrapper(const at::Tensor& tensor);

bool is_real(const at::Tensor& tensor);

/// The callee's, unless one of these arguments cannot be written down.
Treatment treatment_of(const OperatorInfo& callee, Arguments arguments);

Number current_gpu();

/// The GPU that a call works on. An index of -1 is the current one.
std::optional<c10::Device> gpu_of(Arguments arguments);

std::vector<Value> values_of(const OperatorInfo& callee, Arguments arguments, Tracker& tracker,
                             const Groups& groups);

}  // namespace membisect::recording
