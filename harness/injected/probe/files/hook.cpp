#include "harness/injected/probe/files/hook.hpp"

#include "harness/injected/probe/interpose.hpp"

namespace membisect::probe {

void* next_symbol(const char* name) { return dlsym(RTLD_NEXT, name); }

}  // namespace membisect::probe
