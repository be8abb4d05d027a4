#include "harness/injected/libtorch/settings.hpp"

#include <ATen/Context.h>
#include <c10/core/DefaultDtype.h>
#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>

#include "harness/injected/libtorch/tensors.hpp"

// Their header includes all of ATen, which doubles the time to compile. Torch 2.4 replaced the four weak ones
// that name a device by the two that take one.
#pragma GCC visibility push(default)
namespace at::autocast {
void clear_cache();
bool is_autocast_cache_enabled();
void set_autocast_cache_enabled(bool enabled);
[[gnu::weak]] ScalarType get_autocast_dtype(DeviceType device);
[[gnu::weak]] void set_autocast_dtype(DeviceType device, ScalarType dtype);
[[gnu::weak]] ScalarType get_autocast_cpu_dtype();
[[gnu::weak]] ScalarType get_autocast_gpu_dtype();
[[gnu::weak]] void set_autocast_cpu_dtype(ScalarType dtype);
[[gnu::weak]] void set_autocast_gpu_dtype(ScalarType dtype);
}  // namespace at::autocast
#pragma GCC visibility pop

namespace membisect::recording {
namespace {

c10::DispatchKey autocast_key(c10::DeviceType device) {
  return device == c10::kCPU ? c10::DispatchKey::AutocastCPU : c10::DispatchKey::AutocastCUDA;
}

Number autocast_on(c10::DeviceType device) {
  using namespace at::autocast;
  if (c10::impl::tls_is_dispatch_key_excluded(autocast_key(device))) return -1;
  if (get_autocast_dtype != nullptr) return static_cast<Number>(get_autocast_dtype(device));
  return static_cast<Number>(device == c10::kCPU ? get_autocast_cpu_dtype() : get_autocast_gpu_dtype());
}

void set_autocast(c10::DeviceType device, Number value) {
  using namespace at::autocast;
  c10::impl::tls_set_dispatch_key_excluded(autocast_key(device), value < 0);
  if (value < 0) return;
  if (set_autocast_dtype != nullptr) return set_autocast_dtype(device, dtype_of(value));
  (device == c10::kCPU ? set_autocast_cpu_dtype : set_autocast_gpu_dtype)(dtype_of(value));
}

template <typename Context, typename = void>
constexpr bool has_cudnn_attention = false;
template <typename Context>
constexpr bool has_cudnn_attention<Context, std::void_t<decltype(&Context::setSDPUseCuDNN)>> = true;

template <typename Context>
Number uses_cudnn_attention(Context& context) {
  if constexpr (has_cudnn_attention<Context>) return context.userEnabledCuDNNSDP();
  return 0;
}

template <typename Context>
void use_cudnn_attention(Context& context, bool enabled) {
  if constexpr (has_cudnn_attention<Context>) context.setSDPUseCuDNN(enabled);
}

}  // namespace

void read_settings(SettingValues& values) {
  using Kind = Setting::Kind;
  at::Context& context = at::globalContext();
  // The body of an extension's operator runs below autograd.
  value_of(values, Kind::grad) = c10::GradMode::is_enabled() && !c10::impl::tls_is_dispatch_key_excluded(
                                                                    c10::DispatchKey::AutogradFunctionality);
  value_of(values, Kind::inference) = c10::InferenceMode::is_enabled();
  value_of(values, Kind::cpu_autocast) = autocast_on(c10::kCPU);
  value_of(values, Kind::cuda_autocast) = autocast_on(c10::kCUDA);
  value_of(values, Kind::autocast_cache) = at::autocast::is_autocast_cache_enabled();
  value_of(values, Kind::default_dtype) = static_cast<Number>(c10::get_default_dtype_as_scalartype());
  value_of(values, Kind::flash_attention) = context.userEnabledFlashSDP();
  value_of(values, Kind::efficient_attention) = context.userEnabledMemEfficientSDP();
  value_of(values, Kind::math_attention) = context.userEnabledMathSDP();
  value_of(values, Kind::cudnn_attention) = uses_cudnn_attention(context);
  value_of(values, Kind::cudnn) = context.userEnabledCuDNN();
  value_of(values, Kind::cudnn_benchmark) = context.benchmarkCuDNN();
  value_of(values, Kind::mkldnn) = context.userEnabledMkldnn();
  value_of(values, Kind::deterministic) = context.deterministicAlgorithms();
}

void apply_settings(SettingValues values) {
  using Kind = Setting::Kind;
  const auto is_on = [&](Kind kind) { return value_of(values, kind) != 0; };
  at::Context& context = at::globalContext();
  c10::GradMode::set_enabled(is_on(Kind::grad));
  set_autocast(c10::kCPU, value_of(values, Kind::cpu_autocast));
  set_autocast(c10::kCUDA, value_of(values, Kind::cuda_autocast));
  at::autocast::set_autocast_cache_enabled(is_on(Kind::autocast_cache));
  c10::set_default_dtype(c10::scalarTypeToTypeMeta(dtype_of(value_of(values, Kind::default_dtype))));
  context.setSDPUseFlash(is_on(Kind::flash_attention));
  context.setSDPUseMemEfficient(is_on(Kind::efficient_attention));
  context.setSDPUseMath(is_on(Kind::math_attention));
  use_cudnn_attention(context, is_on(Kind::cudnn_attention));
  context.setUserEnabledCuDNN(is_on(Kind::cudnn));
  context.setBenchmarkCuDNN(is_on(Kind::cudnn_benchmark));
  context.setUserEnabledMkldnn(is_on(Kind::mkldnn));
  context.setDeterministicAlgorithms(is_on(Kind::deterministic), true);
}

void clear_autocast_cache() { at::autocast::clear_cache(); }

}  // namespace membisect::recording
