#include "harness/recordings/codegen/cpp_project.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/recordings/codegen/emitter.hpp"
#include "model/text.hpp"

namespace membisect::recording {
namespace {

constexpr const char* cmake_lists = R"cmake(# Builds against the torch of a Python environment:
#   cmake -B build -DPython_EXECUTABLE=/path/to/python && cmake --build build && build/repro
cmake_minimum_required(VERSION 3.18)
project(repro CXX)
find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(COMMAND ${Python_EXECUTABLE} -c
  "import sys, torch; print(torch.__path__[0], sys.prefix, int(torch.compiled_with_cxx11_abi()), sep=';', end='')"
  OUTPUT_VARIABLE answers)
list(POP_FRONT answers torch prefix abi)

add_executable(repro repro.cpp)
target_compile_features(repro PRIVATE cxx_std_17)
target_compile_definitions(repro PRIVATE NDEBUG _GLIBCXX_USE_CXX11_ABI=${abi})
target_include_directories(repro SYSTEM PRIVATE ${torch}/include ${prefix}/include)
target_link_directories(repro PRIVATE ${prefix}/lib ${torch}/lib)
target_link_libraries(repro PRIVATE -Wl,--no-as-needed,--allow-shlib-undefined torch torch_cpu c10)
)cmake";

constexpr const char* with_cuda = R"cmake(find_package(CUDAToolkit REQUIRED)
target_link_libraries(repro PRIVATE torch_cuda c10_cuda CUDA::toolkit)
)cmake";

constexpr const char* tensor_gauge = R"code(// LibTorch takes the memory of CPU tensors through these two.
static std::atomic<int64_t> live, highest;
void* c10::alloc_cpu(size_t size) {
  void* block = size == 0 ? nullptr : memalign(64, size);
  highest = std::max<int64_t>(highest, live += malloc_usable_size(block));
  return block;
}
void c10::free_cpu(void* block) { live -= malloc_usable_size(block), free(block); }
int64_t in_use() { return live; }
int64_t peak() { return highest; }
)code";

constexpr const char* host_gauge =
    R"code(int64_t in_use() { return mallinfo2().uordblks + mallinfo2().hblkhd; }
int64_t peak() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  static const long before = usage.ru_maxrss;
  return 1024 * (usage.ru_maxrss - before);
}
static const int64_t started = peak();
)code";

constexpr const char* gpu_gauge =
    R"code(int64_t in_use() {{ return c10::cuda::CUDACachingAllocator::getDeviceStats(0).{0}_bytes[0].current; }}
int64_t peak() {{ return c10::cuda::CUDACachingAllocator::getDeviceStats(0).{0}_bytes[0].peak; }}
)code";

constexpr const char* wrapped_helper =
    R"code(at::Tensor wrapped(const at::Scalar& number) { return at::native::wrapped_scalar_tensor(number); }
)code";

constexpr const char* autocast_helper = R"code(struct Autocast {
  Autocast(const char* name, at::ScalarType dtype) : is_cpu(at::Device(name).is_cpu()) {
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR > 3
    at::autocast::set_autocast_dtype(at::Device(name).type(), dtype);
#else
    is_cpu ? at::autocast::set_autocast_cpu_dtype(dtype) : at::autocast::set_autocast_gpu_dtype(dtype);
#endif
    c10::impl::tls_set_dispatch_key_excluded(key(), false);
  }
  ~Autocast() { c10::impl::tls_set_dispatch_key_excluded(key(), true), at::autocast::clear_cache(); }
  c10::DispatchKey key() const { return is_cpu ? c10::DispatchKey::AutocastCPU : c10::DispatchKey::AutocastCUDA; }
  bool is_cpu;
};
)code";

constexpr const char* frame =
    R"code(// The operators of repro.py, on LibTorch alone. Exits with 1 where the growth shows, 0 where it does not, and
// 125 if it cannot run. membisect verifies repro.py; it has not built this.
#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/impl/alloc_cpu.h>
{includes}#include <malloc.h>
#include <sys/resource.h>
#include <torch/csrc/api/include/torch/version.h>
#include <torch/csrc/autograd/autograd.h>

#include <iostream>

{gauge}
void assign(const std::vector<at::Tensor*>& variables, const std::vector<at::Tensor>& values) {{
  for (size_t at = 0; at < variables.size(); ++at) *variables[at] = values.at(at);
}}

// As torch.ops.aten does: by name, and with this release's defaults.
void aten(const std::vector<at::Tensor*>& results, const std::string& name, std::vector<c10::IValue> stack,
          const std::unordered_map<std::string, c10::IValue>& keywords) {{
  const size_t dot = name.find('.');
  const auto callee = c10::Dispatcher::singleton().findSchemaOrThrow(
      ("aten::" + name.substr(0, dot)).c_str(), dot == name.npos ? "" : &name[dot + 1]);
  for (const auto& parameter : c10::ArrayRef(callee.schema().arguments()).slice(stack.size()))
    stack.push_back(keywords.count(parameter.name()) ? keywords.at(parameter.name()) : parameter.default_value().value_or(c10::IValue()));
  callee.callBoxed(stack);
  std::vector<at::Tensor> values;
  for (const c10::IValue& result : stack) {{
    if (result.isTensor() && result.toTensor().defined()) values.push_back(result.toTensor());
    if (result.isTensorList()) for (const at::Tensor& item : result.toTensorVector()) values.push_back(item);
  }}
  assign(results, values);
}}
{helpers}
int main() try {{
{program}  const bool grows = figure > {limit};
  std::cout << (grows ? "GROWS" : "fine") << ": {what} of {metric}: " << figure << " bytes (limit {limit})\n";
  return grows;
}} catch (const std::exception& error) {{
  std::cerr << error.what() << "\n";
  return 125;
}}
)code";

std::string indented(const std::vector<std::string>& lines, std::size_t depth) {
  std::string text;
  for (const std::string& line : lines) text += std::string(2 * depth, ' ') + line + "\n";
  return text;
}

}  // namespace

StringMap cpp_project_of(const GeneratedProgram& generated, const ReproMetric& gauge) {
  const GeneratedText text = text_of(generated, Language::cpp, gauge.steps > 1);
  std::string program = indented(text.setup, 1);
  if (!gauge.is_peak) program += "  int64_t halfway = 0;\n";
  if (gauge.steps > 1) program += fmt::format("  for (int step = 0; step < {}; ++step) {{\n", gauge.steps);
  if (!gauge.is_peak) program += fmt::format("    if (step == {}) halfway = in_use();\n", gauge.steps / 2);
  program += gauge.steps > 1 ? indented(text.body, 2) + "  }\n" : indented(text.body, 1);
  program += fmt::format("  const int64_t figure = {};\n", gauge.is_peak ? "peak()" : "in_use() - halfway");

  const bool uses_gpu = is_on_device(gauge.metric) || contains(program, "CUDA") || contains(program, "cuda");
  std::string repro = gauge.metric == Metric::cpu_tensors ? tensor_gauge : host_gauge;
  if (is_on_device(gauge.metric))
    repro = fmt::format(gpu_gauge, gauge.metric == Metric::cuda_allocated ? "allocated" : "reserved");
  std::string helpers = contains(program, "wrapped(") ? wrapped_helper : "";
  if (contains(program, "Autocast ")) helpers += autocast_helper;
  if (contains(program, "empty_cache()"))
    helpers += fmt::format("void empty_cache() {{{}}}\n",
                           uses_gpu ? " c10::cuda::CUDACachingAllocator::emptyCache(); " : "");
  return {{"CMakeLists.txt", std::string(cmake_lists) + (uses_gpu ? with_cuda : "")},
          {"repro.cpp",
           fmt::format(frame,
                       fmt::arg("includes", uses_gpu ? "#include <c10/cuda/CUDACachingAllocator.h>\n" : ""),
                       fmt::arg("gauge", repro), fmt::arg("helpers", helpers), fmt::arg("program", program),
                       fmt::arg("limit", gauge.limit), fmt::arg("what", gauge.is_peak ? "peak" : "growth"),
                       fmt::arg("metric", name_of(gauge.metric)))}};
}

}  // namespace membisect::recording
