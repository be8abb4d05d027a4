#include "harness/injected/libtorch/call_reader.hpp"

#include <ATen/core/class_type.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "harness/injected/libtorch/tensors.hpp"

namespace membisect::recording {
namespace {

std::string class_of(const c10::IValue& value) {
  return value.isObject() ? value.toObjectRef().type()->name()->name() : "";
}

bool returns_tensors(const c10::FunctionSchema& schema) {
  return std::any_of(schema.returns().begin(), schema.returns().end(), [](const c10::Argument& result) {
    return result.type()->str().find("Tensor") != std::string::npos;
  });
}

bool can_be_written(const c10::IValue& value) {
  if (value.isList()) {
    const auto items = value.toListRef();
    return std::all_of(items.begin(), items.end(), can_be_written);
  }
  if (value.isTensor()) return !value.toTensor().defined() || is_real(value.toTensor());
  if (value.isDevice()) return value.toDevice().is_cpu() || value.toDevice().is_cuda();
  if (value.isObject()) return class_of(value) == "ProcessGroup" || class_of(value) == "ReduceOp";
  return value.isNone() || value.isBool() || value.isInt() || value.isDouble() || value.isComplexDouble() ||
         value.isString() || value.isGenerator();
}

Value real_value(double real) { return {Value::Kind::real, 0, real}; }

Value list_value(Value::Kind kind, std::vector<Value> items) {
  return {kind, 0, 0, Id::none, {}, std::move(items)};
}

Value value_from(const c10::IValue& value, Tracker& tracker, const Groups& groups) {
  using Kind = Value::Kind;
  if (value.isBool()) return {Kind::boolean, value.toBool()};
  if (value.isInt()) return {Kind::integer, value.toInt()};
  if (value.isDouble()) return real_value(value.toDouble());
  if (value.isString()) return {Kind::text, 0, 0, Id::none, value.toStringRef()};
  if (value.isComplexDouble()) {
    const auto number = value.toComplexDouble();
    return list_value(Kind::complex, {real_value(number.real()), real_value(number.imag())});
  }
  if (value.isDevice()) {
    const c10::Device device = value.toDevice();
    if (device.is_cpu()) return {Kind::device, on_cpu};
    return {Kind::device, device.has_index() ? device.index() : current_gpu()};
  }
  if (value.isList()) {
    Value list{Kind::list};
    for (const c10::IValue& item : value.toListRef()) list.items.push_back(value_from(item, tracker, groups));
    return list;
  }
  if (class_of(value) == "ReduceOp") return {Kind::reduction};
  if (value.isObject()) {
    const auto found = groups.find(value.toObjectRef().getSlot(0).toCapsule().get());
    return {Kind::group, found == groups.end() ? 0 : found->second};
  }
  if (!value.isTensor() || !value.toTensor().defined()) return {Kind::none};
  const at::Tensor& tensor = value.toTensor();
  if (!tensor.unsafeGetTensorImpl()->is_wrapped_number()) return {Kind::tensor, 0, 0, tracker.use(tensor)};
  // Read in place: `item` is an operator, which may be written in Python.
  const void* number = tensor.data_ptr();
  c10::IValue scalar = *static_cast<const bool*>(number);
  if (tensor.scalar_type() == c10::kDouble) scalar = *static_cast<const double*>(number);
  if (tensor.scalar_type() == c10::kComplexDouble) scalar = *static_cast<const c10::complex<double>*>(number);
  if (c10::isIntegralType(tensor.scalar_type(), false)) scalar = *static_cast<const Number*>(number);
  return list_value(Kind::wrapped, {value_from(scalar, tracker, groups)});
}

bool is_default(const c10::Argument& parameter, const c10::IValue& value) {
  const auto& usual = parameter.default_value();
  if (!usual || value.isTensor() || usual->tagKind() != value.tagKind()) return false;
  return value.isNone() || *usual == value;
}

}  // namespace

OperatorInfo::OperatorInfo(c10::FunctionSchema of) : schema(std::move(of)) {
  const std::string& name = schema.name();
  is_collective = name.rfind("c10d::", 0) == 0;
  if (name.rfind("aten::", 0) == 0 || name.rfind("profiler::", 0) == 0) {
    const bool matters = returns_tensors(schema) || schema.is_mutable();
    if (name[0] == 'p' || !matters || touches_files(name)) treatment = Treatment::opaque;
  } else if (!is_collective) {
    treatment = Treatment::transparent;
  }
  for (const c10::Argument& parameter : schema.arguments())
    readings.push_back(reading_of(name, schema.overload_name(), parameter.name()));
}

bool is_wrapper(const at::Tensor& tensor) {
  using Key = c10::DispatchKey;
  return tensor.key_set().has_any(c10::DispatchKeySet(
      {Key::Python, Key::FuncTorchBatched, Key::FuncTorchGradWrapper, Key::Functionalize}));
}

bool is_real(const at::Tensor& tensor) {
  return tensor.defined() && !is_wrapper(tensor) && (tensor.is_cpu() || tensor.is_cuda());
}

Treatment treatment_of(const OperatorInfo& callee, Arguments arguments) {
  if (callee.treatment != Treatment::recorded) return callee.treatment;
  bool has_wrapper = false;
  for (const c10::IValue& argument : arguments)
    for_each_tensor(argument,
                    [&](const at::Tensor& tensor) { has_wrapper = has_wrapper || is_wrapper(tensor); });
  if (has_wrapper) return Treatment::transparent;
  return std::all_of(arguments.begin(), arguments.end(), can_be_written) ? Treatment::recorded
                                                                         : Treatment::opaque;
}

Number current_gpu() {
  return static_cast<std::uint8_t>(c10::impl::getDeviceGuardImpl(c10::kCUDA)->getDevice().index());
}

std::optional<c10::Device> gpu_of(Arguments arguments) {
  std::optional<c10::Device> gpu;
  for (const c10::IValue& argument : arguments) {
    if (argument.isDevice() && argument.toDevice().is_cuda()) gpu = argument.toDevice();
    for_each_tensor(argument, [&](const at::Tensor& tensor) {
      if (!gpu && tensor.is_cuda()) gpu = tensor.device();
    });
  }
  return gpu;
}

std::vector<Value> values_of(const OperatorInfo& callee, Arguments arguments, Tracker& tracker,
                             const Groups& groups) {
  std::vector<Value> values(arguments.size());
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (!is_default(callee.schema.arguments()[at], arguments[at]))
      values[at] = value_from(arguments[at], tracker, groups);
  }
  return values;
}

}  // namespace membisect::recording
