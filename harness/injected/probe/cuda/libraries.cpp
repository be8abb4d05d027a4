#include "harness/injected/probe/cuda/libraries.hpp"

#include <array>
#include <cstdio>
#include <cstring>

#include "harness/injected/probe/cuda/callers_library.hpp"
#include "harness/injected/probe/series_file.hpp"

namespace membisect::probe {
namespace {

using Numbers = std::array<int, 3>;  // -1 where a version has no such part

bool is_loaded(const char* file) { return dlopen(file, RTLD_LAZY | RTLD_NOLOAD) != nullptr; }

/// cuDNN's version call loads one of its parts, and aborts the program if that fails.
bool may_ask(const char* path) {
  return strstr(path, "/libcudnn.so") == nullptr || is_loaded("libcudnn_graph.so.9") ||
         is_loaded("libcudnn_ops_infer.so.8");
}

/// `read` turns the library's version function into numbers. Returns whether it was recorded.
template <typename Function>
bool record_library(const char* name, std::initializer_list<const char*> files, const char* symbol,
                    Numbers (*read)(Function)) {
  for (const char* file : files) {
    void* library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
    Function function = nullptr;
    Dl_info place{};
    if (library == nullptr || !find_symbol(function, library, symbol) ||
        dladdr(reinterpret_cast<void*>(function), &place) == 0 || !may_ask(place.dli_fname))
      continue;
    const auto [major, minor, patch] = read(function);
    std::array<char, 48> version{};
    snprintf(version.data(), version.size(), patch < 0 ? "%d.%d" : "%d.%d.%d", major, minor, patch);
    if (major <= 0) continue;
    record("library", {}, {name, version.data(), place.dli_fname});
    return true;
  }
  return false;
}

Numbers runtime_version(int (*get)(int*)) {
  int code = 0;
  get(&code);
  return {code / 1000, code % 1000 / 10, -1};
}

Numbers cudnn_version(std::size_t (*get)()) {
  const auto code = static_cast<int>(get());
  const int major_unit = code >= 90000 ? 10000 : 1000;
  return {code / major_unit, code % major_unit / 100, code % 100};
}

Numbers cublas_version(int (*get)(int, int*)) {
  Numbers numbers{};
  for (int property = 0; property < 3; ++property) get(property, &numbers[property]);
  return numbers;
}

Numbers nccl_version(int (*get)(int*)) {
  int code = 0;
  get(&code);
  return {code / 10000, code % 10000 / 100, code % 100};
}

}  // namespace

void record_libraries() {
  static std::array<bool, 16> are_recorded{};
  auto* is_recorded = are_recorded.data();
  const auto once = [&](const char* name, std::initializer_list<const char*> files, const char* symbol,
                        auto read) {
    *is_recorded = *is_recorded || record_library(name, files, symbol, read);
    ++is_recorded;
  };
  // The user-mode driver, which cuda-compat can make newer than the kernel's.
  once("libcuda", {"libcuda.so.1"}, "cuDriverGetVersion", runtime_version);
  once("cuda", runtime_libraries, "cudaRuntimeGetVersion", runtime_version);
  once("cudnn", {"libcudnn.so.9", "libcudnn.so.8"}, "cudnnGetVersion", cudnn_version);
  once("cublas", {"libcublas.so.13", "libcublas.so.12", "libcublas.so.11"}, "cublasGetProperty",
       cublas_version);
  once("nccl", nccl_libraries, "ncclGetVersion", nccl_version);
}

}  // namespace membisect::probe
