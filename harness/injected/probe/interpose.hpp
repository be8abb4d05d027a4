#pragma once

#include <dlfcn.h>

#include <atomic>

#define MEMBISECT_EXPORT extern "C" __attribute__((visibility("default")))

// glibc 2.34 gave these new versions; the first ones load everywhere.
#if defined(__x86_64__)
__asm__(".symver dlsym,dlsym@GLIBC_2.2.5");
__asm__(".symver dlopen,dlopen@GLIBC_2.2.5");
__asm__(".symver dladdr,dladdr@GLIBC_2.2.5");
#elif defined(__aarch64__)
__asm__(".symver dlsym,dlsym@GLIBC_2.17");
__asm__(".symver dlopen,dlopen@GLIBC_2.17");
__asm__(".symver dladdr,dladdr@GLIBC_2.17");
#endif

namespace membisect::probe {

template <typename Pointer>
bool find_symbol(Pointer& pointer, void* library, const char* name) {
  pointer = reinterpret_cast<Pointer>(dlsym(library, name));
  return pointer != nullptr;
}

/// Python loads libc10 privately, where RTLD_NEXT does not look.
template <typename Function>
Function real_c10(std::atomic<Function>& known, const char* symbol) {
  Function function = known.load(std::memory_order_relaxed);
  if (function != nullptr) return function;
  if (!find_symbol(function, RTLD_NEXT, symbol)) {
    find_symbol(function, dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD), symbol);
  }
  known.store(function, std::memory_order_relaxed);
  return function;
}

}  // namespace membisect::probe
