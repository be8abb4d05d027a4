#include "harness/injected/libtorch/caller.hpp"

#include <ATen/ScalarOps.h>

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "harness/injected/libtorch/tensors.hpp"

namespace membisect::recording {
namespace {

std::string full_name(const Operator& recorded) {
  return recorded.name + (recorded.overload.empty() ? "" : "." + recorded.overload);
}

c10::OperatorHandle handle_of(const Operator& recorded) {
  const std::string& name = recorded.name;
  if ((name.rfind("aten::", 0) != 0 && name.rfind("c10d::", 0) != 0) || touches_files(name))
    throw std::runtime_error("the recording calls " + name + ", which is never replayed");
  const auto handle = c10::Dispatcher::singleton().findSchema({name, recorded.overload});
  if (!handle) throw std::runtime_error("this torch lacks the operator " + full_name(recorded));
  return *handle;
}

c10::TypePtr without_optional(const c10::TypePtr& type) {
  const auto optional = type->cast<c10::OptionalType>();
  return optional ? optional->getElementType() : type;
}

c10::IValue object_of(const c10::TypePtr& type, c10::intrusive_ptr<torch::CustomClassHolder> holder) {
  auto object = c10::ivalue::Object::create(c10::StrongTypePtr(nullptr, type->expect<c10::ClassType>()), 1);
  object->setSlot(0, c10::IValue::make_capsule(std::move(holder)));
  return object;
}

c10::IValue argument_from(const Value& value, const c10::TypePtr& declared, ReplayState& state) {
  using Kind = Value::Kind;
  const c10::TypePtr type = without_optional(declared);
  switch (value.kind) {
    case Kind::boolean:
      return value.number != 0;
    case Kind::integer:
      return type->kind() == c10::TypeKind::FloatType ? c10::IValue(static_cast<double>(value.number))
                                                      : c10::IValue(value.number);
    case Kind::real:
      return value.real;
    case Kind::complex:
      return c10::complex<double>(value.items.at(0).real, value.items.at(1).real);
    case Kind::text:
      return value.text;
    case Kind::device:
      return state.device(value.number);
    case Kind::tensor:
      return state.at(value.tensor);
    case Kind::wrapped: {
      at::Tensor number = c10::scalar_to_tensor(argument_from(value.items.at(0), type, state).toScalar());
      number.unsafeGetTensorImpl()->set_wrapped_number(true);
      return number;
    }
    case Kind::list: {
      const c10::TypePtr element = type->expect<c10::ListType>()->getElementType();
      c10::impl::GenericList list(element);
      for (const Value& item : value.items) list.push_back(argument_from(item, element, state));
      return list;
    }
    case Kind::group: {
      auto* group = static_cast<torch::CustomClassHolder*>(state.groups.at(value.number));
      if (group == nullptr) throw std::runtime_error("this rank is not in the group");
      return object_of(type, c10::intrusive_ptr<torch::CustomClassHolder>::reclaim_copy(group));
    }
    case Kind::reduction:
      return object_of(type, c10::make_intrusive<c10d::ReduceOp>());
    default:
      return declared->kind() == c10::TypeKind::TensorType ? c10::IValue(at::Tensor()) : c10::IValue();
  }
}

/// Floating-point values are not recorded, so these may be anything: make them probabilities, or invertible.
void make_harmless(const std::vector<c10::IValue>& stack, const std::string& name) {
  const bool is_algebra = name.find("linalg") != std::string::npos ||
                          name.find("cholesky") != std::string::npos || name == "aten::inverse";
  for (const c10::IValue& argument : stack) {
    for_each_tensor(argument, [&](const at::Tensor& tensor) {
      if (!tensor.is_floating_point() || !is_dense(*tensor.unsafeGetTensorImpl())) return;
      const at::Tensor values = bare_alias(tensor);
      if (is_algebra && values.dim() >= 2)
        values.zero_().diagonal(0, -2, -1).fill_(1);
      else
        values.fill_(0.5);
    });
  }
}

}  // namespace

bool is_out_of_memory(const std::exception& error) {
  const std::string text = error.what();
  return text.find("out of memory") != std::string::npos ||
         text.find("can't allocate memory") != std::string::npos ||
         dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
}

Caller::Caller(const Operator& recorded)
    : name_(full_name(recorded)), recorded_(recorded), handle_(handle_of(recorded)) {
  const auto& parameters = handle_.schema().arguments();
  const auto& names = recorded.parameters;
  for (const c10::Argument& parameter : parameters) {
    sources_.push_back(std::find(names.begin(), names.end(), parameter.name()) - names.begin());
    shape_follows_values_ |=
        reading_of(recorded.name, recorded.overload, parameter.name()) != Reading::nothing;
  }
  for (std::size_t at = 0; at < std::min(sources_.size(), names.size()); ++at) {
    const bool was_renamed = sources_[at] == names.size() && !parameters[at].default_value() &&
                             std::find(sources_.begin(), sources_.end(), at) == sources_.end();
    if (was_renamed) sources_[at] = at;
  }
  // On a GPU these assert, which ends the process.
  for (const char* name :
       {"aten::multinomial", "aten::binary_cross_entropy", "aten::bernoulli", "aten::poisson"})
    checks_values_ |= recorded.name == name;
}

std::vector<c10::IValue> Caller::stack_for(const Call& call, ReplayState& state) const {
  if (call.arguments.size() != recorded_.parameters.size())
    throw std::runtime_error("the recording is damaged");
  for (std::size_t at = 0; at < call.arguments.size(); ++at) {
    // What a newer torch adds to a collective says how to wait for it.
    const bool matters = call.arguments[at].kind > Value::Kind::none && !is_collective();
    if (matters && std::find(sources_.begin(), sources_.end(), at) == sources_.end())
      throw std::runtime_error("in this torch it has no argument '" + recorded_.parameters[at] + "'");
  }
  std::vector<c10::IValue> stack;
  for (const c10::Argument& parameter : handle_.schema().arguments()) {
    const std::size_t source = sources_[stack.size()];
    const bool is_given =
        source < call.arguments.size() && call.arguments[source].kind != Value::Kind::omitted;
    if (is_given && parameter.name() == "pin_memory" && call.arguments[source].number != 0) {
      stack.emplace_back(state.has_gpus());
    } else if (is_given) {
      stack.push_back(argument_from(call.arguments[source], parameter.type(), state));
    } else if (parameter.default_value()) {
      stack.push_back(*parameter.default_value());
    } else if (parameter.type()->kind() == c10::TypeKind::OptionalType) {
      stack.emplace_back();
    } else if (is_collective() && parameter.type()->kind() == c10::TypeKind::BoolType) {
      stack.emplace_back(true);
    } else if (is_collective() && parameter.name() == "timeout") {
      stack.emplace_back(-1);
    } else {
      throw std::runtime_error("in this torch it needs the argument '" + parameter.name() + "'");
    }
  }
  return stack;
}

void Caller::run(std::vector<c10::IValue>& stack, const Call& call, ReplayState& state) const {
  if (recorded_.name == "aten::pin_memory" && !state.has_gpus())
    return void(stack = {stack.at(0).toTensor().clone()});
  if (checks_values_) make_harmless(stack, name_);
  try {
    return handle_.callBoxed(stack);
  } catch (const std::exception& error) {
    if (is_out_of_memory(error) || is_collective()) throw;
  }
  stack = stack_for(call, state);
  // `contiguous()` leaves no call where it has nothing to do, and here another kernel may have made the
  // tensor.
  if (name_ == "aten::view") return void(stack = {stack.at(0).toTensor().reshape(stack.at(1).toIntVector())});
  make_harmless(stack, name_);
  handle_.callBoxed(stack);
}

c10::IValue Caller::call(const Call& call, ReplayState& state) const {
  std::vector<c10::IValue> stack;
  try {
    stack = stack_for(call, state);
    run(stack, call, state);
  } catch (const std::exception& error) {
    if (is_out_of_memory(error)) throw;
    throw std::runtime_error(name_ + " cannot be replayed: " + error.what());
  }
  std::vector<at::Tensor> results;
  for (const c10::IValue& result : stack)
    for_each_tensor(result, [&](const at::Tensor& tensor) { results.push_back(tensor); });
  results.resize(call.outputs.size());
  for (std::size_t at = 0; at < results.size(); ++at) {
    const auto& [id, shape] = call.outputs[at];
    if (id == Id::none) continue;
    at::Tensor& result = results[at];
    if (!result.defined()) {
      result = state.blank(shape);
    } else if (shape_follows_values_ && is_dense(*result.unsafeGetTensorImpl()) &&
               result.sizes() != shape.sizes) {
      result =
          result.requires_grad() ? joined(state.blank(shape), junction_of({result}, {})) : state.blank(shape);
    }
    state.hold(id, result);
  }
  return !stack.empty() && stack.back().isObject() ? stack.back() : c10::IValue();
}

}  // namespace membisect::recording
