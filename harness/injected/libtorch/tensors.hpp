#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include "harness/injected/recording_format/contents.hpp"

namespace membisect::recording {

/// Throws when this torch has no such type.
c10::ScalarType dtype_of(Number number);

/// Whether it has a storage, sizes and strides, unlike a sparse, nested or batched one.
bool is_dense(const c10::TensorImpl& tensor);

Shape shape_of(const c10::TensorImpl& tensor);

/// The same memory with no history and no version, and with each element once.
at::Tensor bare_alias(const at::Tensor& tensor);

// Neither of these allocates a tensor, unless one on a GPU has gaps.
Numbers read_values(const at::Tensor& tensor, Reading reading);
void write_values(const at::Tensor& tensor, const Contents& contents);

/// Calls `visit` with each defined tensor in a value, which may be a list.
template <typename Visit>
void for_each_tensor(const c10::IValue& value, const Visit& visit) {
  if (value.isTensor() && value.toTensor().defined()) {
    visit(value.toTensor());
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) for_each_tensor(item, visit);
  }
}

}  // namespace membisect::recording
