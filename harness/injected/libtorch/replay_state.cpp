#include "harness/injected/libtorch/replay_state.hpp"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>

#include "harness/injected/libtorch/tensors.hpp"

namespace membisect::recording {

Number ReplayState::ask(ReplayRequest request, const Numbers& numbers) {
  const Number answer = host_(static_cast<int>(request), numbers.data(), numbers.size());
  if (answer < 0) throw std::runtime_error("the host failed");  // which then raises its own exception
  return answer;
}

c10::Device ReplayState::device(Number recorded) {
  if (recorded < 0) return c10::kCPU;
  if (gpus_ < 0) gpus_ = ask(ReplayRequest::count_gpus);
  if (gpus_ > 0) return {c10::kCUDA, static_cast<c10::DeviceIndex>(recorded % gpus_)};
  if (needs_gpu_) throw std::runtime_error("this replay needs a GPU; add one to the ENV, as in gpu=a100");
  return c10::kCPU;
}

at::Tensor ReplayState::at(Id id) const {
  if (id == Id::none) return {};
  const auto found = tensors_.find(id);
  if (found == tensors_.end())
    throw std::runtime_error("the recording is damaged: it uses a tensor that it does not have");
  return found->second;
}

void ReplayState::hold(Id id, at::Tensor tensor) {
  if (id != Id::none) tensors_[id] = std::move(tensor);
}

at::Tensor ReplayState::blank(const Shape& shape) {
  const c10::InferenceMode ordinary(false);
  return at::empty(shape.sizes, at::TensorOptions(dtype_of(shape.dtype)).device(device(shape.device)))
      .zero_();
}

at::Tensor ReplayState::make(const Input& input) {
  const Shape& shape = input.tensor.shape;
  const at::Tensor alias = at(input.alias);
  const c10::Device place = device(shape.device);
  const bool can_share = alias.defined() && is_dense(*alias.unsafeGetTensorImpl()) && alias.device() == place;
  if (shape.strides.size() != shape.sizes.size() || (alias.defined() && !can_share)) return blank(shape);
  const c10::InferenceMode ordinary(false);
  at::Tensor memory = alias;
  if (input.is_foreign && !can_share) {
    void* bytes = std::calloc(input.bytes + 1, 1);
    if (bytes == nullptr) throw std::bad_alloc();
    memory = at::from_blob(
        bytes, {input.bytes}, [](void* block) { std::free(block); }, at::TensorOptions(c10::kByte));
  } else if (!can_share) {
    memory = blank({static_cast<Number>(c10::kByte), shape.device, {input.bytes}});
  }
  return at::empty({0}, at::TensorOptions(dtype_of(shape.dtype)).device(place))
      .set_(memory.storage(), shape.offset, shape.sizes, shape.strides);
}

at::Tensor junction_of(const std::vector<at::Tensor>& inputs, const std::vector<at::Tensor>& saved) {
  const c10::AutoGradMode with_history(true);
  at::Tensor junction;
  // Unlike a sum's, the gradient of a mean takes memory.
  for (const at::Tensor& input : inputs) {
    if (!input.defined() || !input.requires_grad()) continue;
    const at::Tensor part = input.is_complex() ? input.mean().abs() : input.mean();
    junction = junction.defined() ? junction.add(part) : part;
  }
  if (!junction.defined()) junction = at::empty({}).zero_().set_requires_grad(true);
  for (const at::Tensor& tensor : saved) {
    if (tensor.defined() && tensor.numel() > 0 && !tensor.is_complex() &&
        is_dense(*tensor.unsafeGetTensorImpl()))
      junction = junction.mul(bare_alias(tensor).as_strided({}, {}));
  }
  return junction.mul(0);
}

at::Tensor joined(const at::Tensor& output, const at::Tensor& junction) {
  const c10::AutoGradMode with_history(true);
  const at::Tensor alias = output.variable_data();
  const at::Tensor beside = junction.to(output.device());
  return bare_alias(output).numel() == output.numel() ? alias.add_(beside) : alias.add(beside);
}

}  // namespace membisect::recording
