#include "harness/injected/libtorch/recorder.hpp"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <unistd.h>

#include "harness/injected/libtorch/tensors.hpp"

namespace membisect::recording {
namespace {

thread_local Number hooks_in_force = 0;

}  // namespace

Recorder::Recorder(const std::string& path, const std::string& torch)
    : writer_(path, getpid()), tracker_([this](Event event) { emit(std::move(event)); }) {
  writer_.write(Header{torch});
  read_settings(settings_);
}

void Recorder::emit(Event event) {
  if (has_ended_) return;
  if (is_in_backward_) return deferred_.push_back(std::move(event));
  emit_marks();
  ++events_;
  writer_.write(std::move(event));
}

void Recorder::emit_marks() {
  if (!std::exchange(has_unwritten_marks_, false)) return;
  for (auto& [loop, marks] : loops_) {
    if (marks.unwritten > 0)
      writer_.write(Hint{Hint::Kind::iteration, Id::none, loop, std::exchange(marks.unwritten, 0)});
  }
}

void Recorder::emit_settings(const SettingValues& settings) {
  for (std::size_t kind = 0; kind < settings.size(); ++kind) {
    if (settings[kind] != settings_[kind]) emit(Setting{static_cast<Setting::Kind>(kind), settings[kind]});
  }
  settings_ = settings;
}

void Recorder::emit_gap(const std::string& what, const std::string& stand_in) {
  if (gaps_.insert(what).second) writer_.write(Header{"", 1, false, {{what, stand_in}}});
}

void Recorder::poll() {
  if (is_in_backward_) return tracker_.report_drops(newest_before_backward_);
  tracker_.poll();
}

OperatorInfo& Recorder::callee(const c10::OperatorName& name) {
  const Lock lock(mutex_);
  if (const auto found = callees_.find(name); found != callees_.end()) return found->second;
  return callees_.emplace(name, c10::Dispatcher::singleton().findSchema(name).value().schema()).first->second;
}

Number Recorder::stream_number(c10::Device gpu) {
  const auto* cuda = c10::impl::getDeviceGuardImpl(c10::kCUDA);
  const c10::StreamId stream = cuda->getStream(gpu.has_index() ? gpu : cuda->getDevice()).id();
  return streams_.emplace(stream, streams_.size()).first->second;
}

void Recorder::summarise(const OperatorInfo& callee, Arguments arguments) {
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    if (callee.readings[at] == Reading::nothing) continue;
    for_each_tensor(arguments[at], [&](const at::Tensor& tensor) {
      const Reading reading = tensor.scalar_type() == c10::kBool ? Reading::mask : callee.readings[at];
      if (reading != Reading::mask && !c10::isIntegralType(tensor.scalar_type(), false)) return;
      if (tensor.numel() == 0 || !is_dense(*tensor.unsafeGetTensorImpl())) return;
      if (const Lock lock(mutex_); !tracker_.has_new_values(tensor)) return;
      Contents contents = summary_of(read_values(tensor, reading), reading);
      const Lock lock(mutex_);
      contents.id = tracker_.use(tensor);
      emit(contents);
    });
  }
}

OpenCall Recorder::begin(OperatorInfo& callee, Arguments arguments) {
  OpenCall open{&callee, treatment_of(callee, arguments)};
  if (open.treatment == Treatment::transparent) {
    for (const c10::IValue& argument : arguments) {
      for_each_tensor(argument, [&](const at::Tensor& tensor) {
        if (is_real(tensor) && tensor.requires_grad()) open.inputs.push_back(tensor);
      });
    }
    if (callee.treatment == Treatment::transparent) {
      gap("the extension operator " + callee.schema.name(),
          "the tensors that it makes, and gradients of the right shapes; not what it saves for backward");
    } else {
      gap("tensor subclasses or functorch's transforms",
          "the operators beneath them, without their backward pass");
    }
  }
  if (open.treatment != Treatment::recorded) return open;
  {
    const Lock lock(mutex_);
    open.settings = settings_;
    read_settings(open.settings);
    value_of(open.settings, Setting::Kind::saved_tensor_hooks) = hooks_in_force > 0;
    if (const auto gpu = gpu_of(arguments)) {
      value_of(open.settings, Setting::Kind::device) = current_gpu();
      value_of(open.settings, Setting::Kind::stream) = stream_number(*gpu);
    }
    // Before the drops: an argument may share the storage of a tensor that has just died.
    open.call.arguments = values_of(callee, arguments, tracker_, groups_);
  }
  summarise(callee, arguments);
  const Lock lock(mutex_);
  poll();
  return open;
}

void Recorder::end(OpenCall& open, const std::vector<c10::IValue>& results) {
  Tensors outputs;
  for (const c10::IValue& result : results)
    for_each_tensor(result, [&](const at::Tensor& tensor) { outputs.push_back(tensor); });
  if (open.treatment == Treatment::transparent) return link("", open.inputs, outputs, {});
  const Lock lock(mutex_);
  if (open.treatment == Treatment::opaque) {
    if (open.callee->treatment != Treatment::recorded && !touches_files(open.callee->schema.name())) return;
    return void(ids_of(outputs));
  }
  const c10::FunctionSchema& schema = open.callee->schema;
  if (open.callee->number < 0) {
    open.callee->number = operators_++;
    Operator defined{schema.name(), schema.overload_name()};
    for (const c10::Argument& parameter : schema.arguments()) defined.parameters.push_back(parameter.name());
    emit(std::move(defined));
  }
  // Python may have let go of one that C++ passed.
  for_each_id(open.call.arguments, [this](Id id) { tracker_.keep(id); });
  emit_settings(open.settings);
  open.call.callee = open.callee->number;
  for (const at::Tensor& output : outputs)
    open.call.outputs.push_back(is_real(output) ? tracker_.note(output) : Output{});
  emit(std::move(open.call));
}

Ids Recorder::ids_of(const Tensors& tensors) {
  Ids ids;
  for (const at::Tensor& tensor : tensors) ids.push_back(is_real(tensor) ? tracker_.use(tensor) : Id::none);
  return ids;
}

bool Recorder::begin_backward(const Tensors& roots, const Tensors& gradients, const Tensors& inputs,
                              Backward how) {
  const Lock lock(mutex_);
  if (is_in_backward_) return false;
  backward_ = std::move(how);
  backward_.roots = ids_of(roots);
  backward_.gradients = ids_of(gradients);
  backward_.inputs = ids_of(inputs);
  tracker_.poll();
  SettingValues settings = settings_;
  read_settings(settings);
  value_of(settings, Setting::Kind::saved_tensor_hooks) = hooks_in_force > 0;
  emit_settings(settings);
  newest_before_backward_ = tracker_.newest();
  is_in_backward_ = true;
  return true;
}

void Recorder::end_backward(const Tensors& results, bool has_failed) {
  const Lock lock(mutex_);
  is_in_backward_ = false;
  // What ended during the pass was held for it, by something that is not replayed. Those that its collectives
  // use are still needed.
  if (deferred_.empty()) tracker_.report_drops();
  for (const at::Tensor& result : results)
    backward_.results.push_back(is_real(result) ? tracker_.note(result) : Output{});
  if (!has_failed) emit(std::move(backward_));
  for (Event& event : std::exchange(deferred_, {})) emit(std::move(event));
  tracker_.report_gradients();
}

void Recorder::link(const std::string& what, const Tensors& inputs, const Tensors& outputs,
                    const Tensors& saved) {
  const Lock lock(mutex_);
  OpaqueGradEdge link;
  for (const at::Tensor& output : outputs) {
    if (!is_real(output)) continue;
    const bool has_history = tracker_.has_gained_history(output);
    const Id id = tracker_.use(output, has_history);
    if (has_history) link.outputs.push_back(id);
  }
  if (link.outputs.empty()) return;
  if (!what.empty())
    emit_gap(what,
             "its forward operators and what it saves; its backward pass only makes gradients of the right "
             "shapes");
  link.inputs = ids_of(inputs);
  link.saved = ids_of(saved);
  emit(std::move(link));
}

void Recorder::see(const at::Tensor& tensor) {
  const Lock lock(mutex_);
  if (is_real(tensor) && !is_in_backward_) tracker_.use(tensor);
}

void Recorder::replace_data(const at::Tensor& tensor) {
  const Lock lock(mutex_);
  if (is_real(tensor) && !is_in_backward_) tracker_.redescribe(tensor);
}

void Recorder::iteration(Number loop) {
  const Lock lock(mutex_);
  if (has_ended_) return;
  LoopMarks& marks = loops_[loop];
  // A loop without tensor work may run millions of times.
  const bool is_news = marks.events_at_last != events_ && !is_in_backward_;
  if (is_news) poll();
  ++marks.unwritten;
  has_unwritten_marks_ = true;
  if (!is_news) return;
  marks.events_at_last = events_;
  emit_marks();
  writer_.flush();
}

void Recorder::group(const void* address, Number rank, Numbers ranks) {
  const Lock lock(mutex_);
  if (group_count_ == 0) emit(Hint{Hint::Kind::rank, Id::none, rank});
  groups_[address] = group_count_++;
  emit(Group{std::move(ranks)});
}

void Recorder::act(Action::Kind kind) {
  const Lock lock(mutex_);
  if (kind == Action::Kind::end) is_in_backward_ = false;
  poll();
  emit(Action{kind});
  if (kind != Action::Kind::end) return;
  writer_.flush();
  has_ended_ = true;
}

void Recorder::change_hooks(Number by) {
  hooks_in_force += by;
  gap("hooks on saved tensors, as in activation checkpointing and offloading",
      "nothing is saved under them, and backward gets blank tensors; recomputing is left out");
}

void Recorder::gap(const std::string& what, const std::string& stand_in) {
  const Lock lock(mutex_);
  emit_gap(what, stand_in);
}

}  // namespace membisect::recording
