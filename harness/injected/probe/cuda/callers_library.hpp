#pragma once

#include <algorithm>

#include "harness/injected/probe/interpose.hpp"

namespace membisect::probe {

/// The function that the code at `caller` would have reached without the probe. Libraries that Python loads
/// are private, and two of them may use different CUDA runtimes, so it is looked for among the caller's own.
template <typename Function>
Function meant_by(const void* caller, const char* symbol,
                  std::initializer_list<const char*> usual_libraries) {
  Function function = nullptr;
  if (find_symbol(function, RTLD_NEXT, symbol)) return function;
  const auto is_in = [&](const char* name) {
    void* library = *name == '\0' ? nullptr : dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    // The main program's handle leads back to the probe.
    return library != nullptr && find_symbol(function, library, symbol) &&
           reinterpret_cast<void*>(function) != dlsym(RTLD_DEFAULT, symbol);
  };
  Dl_info library{};
  if (dladdr(caller, &library) != 0 && is_in(library.dli_fname)) return function;
  // After a tail call, the return address is not the caller's.
  return std::ranges::any_of(usual_libraries, is_in) ? function : nullptr;
}

inline constexpr auto runtime_libraries = {"libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0"};
inline constexpr auto nccl_libraries = {"libnccl.so.2"};

}  // namespace membisect::probe
