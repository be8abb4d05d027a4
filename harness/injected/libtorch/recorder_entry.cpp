// What LibTorch and the agent call. Tensors arrive from Python as the addresses of their TensorImpl.

#include <ATen/record_function.h>
#include <dlfcn.h>
#include <pthread.h>

#include "harness/injected/libtorch/recorder.hpp"

namespace membisect::recording {
namespace {

enum Notice : std::uint8_t { empty_cache, clear_cache, push_hooks, pop_hooks, compile, program_end };

std::string raw_path;
std::string torch_version;
Recorder* recorder = nullptr;  // never ended: operators run until the process does
thread_local bool is_inside_call = false;

/// A recording with a hole would mislead, so the program ends with it.
template <typename Work>
auto or_die(const Work& work) noexcept {
  try {
    return work();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "membisect: the recorder failed: %.*s\n",
                 static_cast<int>(std::strcspn(error.what(), "\n")), error.what());
    std::_Exit(1);
  }
}

/// The others do parts of some operator or collective.
bool is_python_thread() {
  static const auto state =
      reinterpret_cast<void* (*)()>(dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState"));
  return state() != nullptr;
}

struct RecorderHook : at::ObserverContext {
  OpenCall open;
  int exceptions = std::uncaught_exceptions();
};

std::unique_ptr<at::ObserverContext> begin_call(const at::RecordFunction& function) {
  if (is_inside_call) return nullptr;
  const bool is_in_backward = recorder->is_in_backward();
  if (is_in_backward ? std::strncmp(function.name(), "c10d::", 6) != 0 : !is_python_thread()) return nullptr;
  const auto name = function.operator_name();
  if (!name) return nullptr;
  return or_die([&]() -> std::unique_ptr<at::ObserverContext> {
    is_inside_call = true;
    OperatorInfo& callee = recorder->callee(*name);
    // A boxed call shows its whole stack.
    const Arguments stack = function.inputs();
    auto observation = std::make_unique<RecorderHook>();
    observation->open = recorder->begin(callee, stack.slice(stack.size() - callee.readings.size()));
    is_inside_call = observation->open.treatment != Treatment::transparent;
    return observation;
  });
}

void end_call(const at::RecordFunction& function, at::ObserverContext* context) {
  if (context == nullptr) return;
  auto& observation = *static_cast<RecorderHook*>(context);
  is_inside_call = false;
  if (std::uncaught_exceptions() > observation.exceptions) return;
  or_die([&] { recorder->end(observation.open, function.outputs()); });
}

Tensors tensors_at(c10::TensorImpl* const* addresses, std::size_t count) {
  using Pointer = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
  Tensors tensors(count);
  for (std::size_t at = 0; at < count; ++at) {
    if (addresses[at] != nullptr) tensors[at] = at::Tensor(Pointer::reclaim_copy(addresses[at]));
  }
  return tensors;
}

void start_stream() {
  recorder = or_die([] { return new Recorder(raw_path, torch_version); });
}

}  // namespace

using Addresses = c10::TensorImpl* const*;

#pragma GCC visibility push(default)
extern "C" {

void membisect_start(const char* path, const char* version) {
  raw_path = path;
  torch_version = version;
  start_stream();
  pthread_atfork(nullptr, nullptr, start_stream);
  at::addGlobalCallback(at::RecordFunctionCallback(begin_call, end_call)
                            .needsInputs(true)
                            .needsOutputs(true)
                            .scopes({at::RecordScope::FUNCTION}));
}

void membisect_iteration(Number loop) {
  or_die([&] { recorder->iteration(loop); });
}

void membisect_notice(int notice) {
  or_die([&] {
    if (notice == empty_cache) recorder->act(Action::Kind::empty_cache);
    if (notice == clear_cache && !recorder->is_in_backward())
      recorder->act(Action::Kind::clear_autocast_cache);
    if (notice == program_end) recorder->act(Action::Kind::end);
    if (notice == push_hooks || notice == pop_hooks) recorder->change_hooks(notice == push_hooks ? 1 : -1);
    if (notice == compile)
      recorder->gap("regions under torch.compile",
                    "they ran and were recorded without it, as eager operators");
  });
}

int membisect_begin_backward(Addresses roots, std::size_t root_count, Addresses gradients,
                             std::size_t gradient_count, Addresses inputs, std::size_t input_count,
                             int retains, int creates, int accumulates) {
  return !is_inside_call && or_die([&] {
    return recorder->begin_backward(tensors_at(roots, root_count), tensors_at(gradients, gradient_count),
                                    tensors_at(inputs, input_count),
                                    {{}, {}, {}, retains != 0, creates != 0, accumulates != 0});
  });
}

void membisect_end_backward(Addresses results, std::size_t count, int has_failed) {
  or_die([&] { recorder->end_backward(tensors_at(results, count), has_failed != 0); });
}

void membisect_link(const char* name, Addresses inputs, std::size_t input_count, Addresses outputs,
                    std::size_t output_count, Addresses saved, std::size_t saved_count) {
  if (is_inside_call || recorder->is_in_backward()) return;
  or_die([&] {
    recorder->link(std::string("the autograd function ") + name, tensors_at(inputs, input_count),
                   tensors_at(outputs, output_count), tensors_at(saved, saved_count));
  });
}

void membisect_data(Addresses tensor, std::size_t count, int is_replaced) {
  if (is_inside_call) return;
  or_die([&] {
    (recorder->*(is_replaced != 0 ? &Recorder::replace_data : &Recorder::see))(
        tensors_at(tensor, count).at(0));
  });
}

void membisect_group(const void* address, int rank, const Number* ranks, std::size_t count) {
  or_die([&] { recorder->group(address, rank, {ranks, ranks + count}); });
}
}
#pragma GCC visibility pop

}  // namespace membisect::recording
