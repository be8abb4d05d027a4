#include "harness/injected/libtorch/tensors.hpp"

#include <ATen/ops/from_blob.h>
#include <c10/core/InferenceMode.h>

#include <cstring>

namespace membisect::recording {
namespace {

at::Tensor on_host(std::vector<char>& bytes, const at::Tensor& like) {
  bytes.resize(like.nbytes());
  return at::from_blob(bytes.data(), like.sizes(), at::TensorOptions(like.dtype()));
}

}  // namespace

c10::ScalarType dtype_of(Number number) {
  if (number < 0 || number >= static_cast<Number>(c10::ScalarType::Undefined))
    throw std::runtime_error("this torch lacks the dtype numbered " + std::to_string(number));
  return static_cast<c10::ScalarType>(number);
}

bool is_dense(const c10::TensorImpl& tensor) {
  return tensor.has_storage() && !tensor.is_nested() && !tensor.is_quantized() &&
         tensor.layout() == c10::kStrided;
}

Shape shape_of(const c10::TensorImpl& tensor) {
  Shape shape{static_cast<Number>(c10::typeMetaToScalarType(tensor.dtype())),
              tensor.is_cuda() ? tensor.get_device() : on_cpu};
  if (!tensor.is_nested()) shape.sizes = tensor.sizes().vec();
  if (!is_dense(tensor)) return shape;
  shape.strides = tensor.strides().vec();
  shape.offset = tensor.storage_offset();
  return shape;
}

at::Tensor bare_alias(const at::Tensor& tensor) {
  const c10::InferenceMode ordinary(false);
  Numbers sizes = tensor.sizes().vec();
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (tensor.strides()[axis] == 0) sizes[axis] = std::min<Number>(sizes[axis], 1);
  }
  const c10::DispatchKey backend = tensor.is_cuda() ? c10::DispatchKey::CUDA : c10::DispatchKey::CPU;
  auto alias = c10::make_intrusive<c10::TensorImpl>(c10::Storage(tensor.storage()),
                                                    c10::DispatchKeySet(backend), tensor.dtype());
  alias->set_sizes_and_strides(sizes, tensor.strides());
  alias->set_storage_offset(tensor.storage_offset());
  return at::Tensor(std::move(alias));
}

Numbers read_values(const at::Tensor& tensor, Reading reading) {
  const at::Tensor source = bare_alias(tensor);
  std::vector<char> bytes;
  on_host(bytes, source).copy_(source);
  const std::size_t width = std::min(source.itemsize(), sizeof(Number));
  const bool is_signed = reading != Reading::mask && source.scalar_type() != c10::kByte;
  const std::size_t spare_bits = is_signed ? 64 - 8 * width : 0;
  Numbers values(source.numel());
  for (std::size_t at = 0; at < values.size(); ++at) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &bytes[at * source.itemsize()], width);
    values[at] = static_cast<Number>(bits << spare_bits) >> spare_bits;
  }
  return values;
}

void write_values(const at::Tensor& tensor, const Contents& contents) {
  if (!is_dense(*tensor.unsafeGetTensorImpl())) return;
  const at::Tensor target = bare_alias(tensor);
  std::vector<char> bytes;
  const at::Tensor source = on_host(bytes, target);
  const Numbers values = values_like(contents, target.numel());
  const std::size_t width = target.itemsize();
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (c10::isIntegralType(target.scalar_type(), true)) {
      std::memcpy(&bytes[at * width], &values[at], width);
    } else if (values[at] != 0) {
      std::memset(&bytes[at * width], 0x3C, width);  // an ordinary number in every floating type
    }
  }
  target.copy_(source);
}

}  // namespace membisect::recording
