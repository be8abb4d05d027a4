#include "harness/injected/libtorch/player.hpp"

#include <ATen/core/class_type.h>
#include <ATen/core/function.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/csrc/autograd/autograd.h>

namespace membisect::recording {
namespace {

bool needs_gpu(const std::string& path) { return std::get<Header>(Reader(path, 0).next().value()).needs_gpu; }

}  // namespace

Player::Player(const std::string& path, Number rank, Host host, Repeat repeat)
    : path_(path), stream_(rank + 1), reader_(path, stream_), repeat_(repeat), state_(host, needs_gpu(path)) {
  read_settings(settings_);
}

void Player::play() {
  while (auto event = reader_.next()) {
    if (is(*event, Action::Kind::end)) break;
    if (is(*event, Action::Kind::step)) {
      if (steps_read_++ == repeat_.end && repeat_.end > 0) rewind();
      break;
    }
    if (rounds_ > 0) {
      for_each_id(*event, [this](Id& id) {
        if (static_cast<Number>(id) > repeat_.threshold)
          id = static_cast<Id>(static_cast<Number>(id) + rounds_ * repeat_.shift);
      });
    }
    std::visit(*this, *event);
  }
  finish_collectives();
}

void Player::rewind() {
  reader_ = Reader(path_, stream_);
  for (steps_read_ = 0; steps_read_ <= repeat_.first;)
    steps_read_ += is(reader_.next().value(), Action::Kind::step);
  ++rounds_;
}

/// Not at once, since two ranks may each send before they receive.
void Player::finish_collectives() {
  for (const c10::IValue& work : std::exchange(collectives_, {})) {
    if (!work.toObjectRef().getSlot(0).toCapsule()) continue;  // it was done at once
    std::vector<c10::IValue> stack{work};
    work.toObjectRef().type()->getMethod("wait").run(stack);
  }
}

std::vector<at::Tensor> Player::all_of(const Ids& ids) const {
  std::vector<at::Tensor> tensors;
  tensors.reserve(ids.size());
  for (const Id id : ids) tensors.push_back(state_.at(id));
  return tensors;
}

void Player::operator()(const Call& call) {
  const Caller& caller = callers_.at(call.callee);
  if (!caller.is_collective()) finish_collectives();
  if (c10::IValue work = caller.call(call, state_); work.isObject()) collectives_.push_back(std::move(work));
}

void Player::operator()(const Input& input) {
  const Id id = input.tensor.id;
  if (!state_.holds(id)) return state_.hold(id, state_.make(input));
  state_.at(id).set_data(state_.make(input));
}

void Player::operator()(const Gradient& gradient) {
  const at::Tensor tensor = state_.at(gradient.of);
  // It came by a way that is not replayed.
  if (!tensor.mutable_grad().defined()) tensor.mutable_grad() = state_.blank(gradient.gradient.shape);
  state_.hold(gradient.gradient.id, tensor.mutable_grad());
}

void Player::operator()(const SetGradient& assignment) {
  state_.at(assignment.of).mutable_grad() = state_.at(assignment.gradient);
}

void Player::operator()(const OpaqueGradEdge& link) {
  const at::Tensor junction = junction_of(all_of(link.inputs), all_of(link.saved));
  for (const Id id : link.outputs) state_.hold(id, joined(state_.at(id), junction));
}

void Player::operator()(const Backward& backward) {
  finish_collectives();
  const auto takes_gradient = [](const at::Tensor& tensor) {
    return tensor.defined() && tensor.requires_grad();
  };
  std::vector<at::Tensor> roots;
  std::vector<at::Tensor> gradients;
  for (std::size_t at = 0; at < backward.roots.size(); ++at) {
    if (!takes_gradient(state_.at(backward.roots[at]))) continue;
    roots.push_back(state_.at(backward.roots[at]));
    gradients.push_back(state_.at(backward.gradients.at(at)));
  }
  const std::vector<at::Tensor> wanted = all_of(backward.inputs);
  std::vector<at::Tensor> inputs;
  std::copy_if(wanted.begin(), wanted.end(), std::back_inserter(inputs), takes_gradient);
  std::vector<at::Tensor> found(inputs.size());
  if (!roots.empty() && backward.accumulates) {
    torch::autograd::backward(roots, gradients, backward.retains_graph, backward.creates_graph, inputs);
  } else if (!roots.empty() && !inputs.empty()) {
    found =
        torch::autograd::grad(roots, inputs, gradients, backward.retains_graph, backward.creates_graph, true);
  }
  auto next = found.begin();
  for (std::size_t at = 0; at < backward.results.size(); ++at) {
    const at::Tensor result = takes_gradient(wanted.at(at)) ? *next++ : at::Tensor();
    const auto& [id, shape] = backward.results[at];
    if (id != Id::none) state_.hold(id, result.defined() ? result : state_.blank(shape));
  }
}

void Player::choose_stream() {
  const c10::Device gpu = state_.device(value_of(settings_, Setting::Kind::device));
  if (!gpu.is_cuda()) return;
  const auto* cuda = c10::impl::getDeviceGuardImpl(c10::kCUDA);
  cuda->setDevice(gpu);
  const std::pair key(gpu.index(), value_of(settings_, Setting::Kind::stream));
  if (streams_.count(key) == 0)
    streams_.emplace(key, key.second == 0 ? cuda->getDefaultStream(gpu) : cuda->getStreamFromGlobalPool(gpu));
  cuda->exchangeStream(streams_.at(key));
}

void Player::operator()(const Setting& setting) {
  using Kind = Setting::Kind;
  value_of(settings_, setting.kind) = setting.value;
  if (setting.kind == Kind::device || setting.kind == Kind::stream) return choose_stream();
  if (setting.kind == Kind::saved_tensor_hooks)
    return void(state_.ask(ReplayRequest::set_hooks, {setting.value}));
  if (setting.kind == Kind::inference) {
    inference_.reset();
    if (setting.value != 0) inference_.emplace();
  }
  SettingValues here = settings_;
  if (const Number dtype = value_of(here, Kind::cuda_autocast); dtype >= 0 && !state_.has_gpus())
    value_of(here, Kind::cpu_autocast) = dtype;
  apply_settings(here);
}

void Player::operator()(const Action& action) {
  using Kind = Action::Kind;
  if (action.kind == Kind::drop) return state_.drop(action.id);
  if (action.kind == Kind::empty_cache) return void(state_.ask(ReplayRequest::empty_cache));
  if (action.kind == Kind::clear_autocast_cache) return clear_autocast_cache();
  const at::Tensor tensor = state_.at(action.id);
  if (tensor.defined() && tensor.is_leaf()) tensor.set_requires_grad(action.kind == Kind::require_grad);
}

void Player::operator()(const Group& group) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  state_.groups.push_back(reinterpret_cast<void*>(state_.ask(ReplayRequest::make_group, group.ranks)));
}

}  // namespace membisect::recording
