#pragma once

#include <atomic>

/// Begins the function that takes the place of libc's `name`. Its name in C++ is `hook_name`, so that libc's
/// own declaration is not in the way.
#define MEMBISECT_HOOK(Result, name, ...)                                                           \
  extern "C" __attribute__((visibility("default"))) Result hook_##name(__VA_ARGS__) __asm__(#name); \
  Result hook_##name(__VA_ARGS__)

/// Gives a hook another of libc's names, such as that of its 64-bit twin.
#define MEMBISECT_ALIAS(other, name) \
  __asm__(".globl " #other "\n.type " #other ", %function\n.set " #other ", " #name)

namespace membisect::probe {

/// The definition that a hook hides.
void* next_symbol(const char* name);

template <typename Function>
Function* next_function(std::atomic<Function*>& known, const char* name) {
  Function* function = known.load(std::memory_order_relaxed);
  if (function == nullptr) known = function = reinterpret_cast<Function*>(next_symbol(name));
  return function;
}

}  // namespace membisect::probe
