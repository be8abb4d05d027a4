#include "harness/injected/probe/cuda/libraries.hpp"

#include <array>
#include <cstdio>

#include "harness/injected/probe/cuda/callers_library.hpp"
#include "harness/injected/probe/series_file.hpp"

namespace membisect::probe {
namespace {

using Numbers = std::array<int, 3>;  // -1 where a version has no such part

/// `read` turns the library's version function into numbers.
template <typename Function>
void record_library(const char* name, std::initializer_list<const char*> files, const char* symbol,
                    Numbers (*read)(Function)) {
  for (const char* file : files) {
    void* library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
    Function function = nullptr;
    Dl_info place{};
    if (library == nullptr || !find_symbol(function, library, symbol) ||
        dladdr(reinterpret_cast<void*>(function), &place) == 0)
      continue;
    const auto [major, minor, patch] = read(function);
    std::array<char, 48> version{};
    snprintf(version.data(), version.size(), patch < 0 ? "%d.%d" : "%d.%d.%d", major, minor, patch);
    if (major > 0) record("library", {}, {name, version.data(), place.dli_fname});
  }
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
  record_library("cuda", runtime_libraries, "cudaRuntimeGetVersion", runtime_version);
  record_library("cudnn", {"libcudnn.so.9", "libcudnn.so.8"}, "cudnnGetVersion", cudnn_version);
  record_library("cublas", {"libcublas.so.13", "libcublas.so.12", "libcublas.so.11"}, "cublasGetProperty",
                 cublas_version);
  record_library("nccl", nccl_libraries, "ncclGetVersion", nccl_version);
}

}  // namespace membisect::probe
