#include <benchmark/benchmark.h>
#include <dlfcn.h>

#include <cstdlib>

namespace {

void allocate_and_free(benchmark::State& state, void* library) {
  const auto allocate = reinterpret_cast<void* (*)(std::size_t)>(dlsym(library, "malloc"));
  const auto release = reinterpret_cast<void (*)(void*)>(dlsym(library, "free"));
  for ([[maybe_unused]] auto iteration : state) {
    void* block = allocate(static_cast<std::size_t>(state.range(0)));
    benchmark::DoNotOptimize(block);
    release(block);
  }
}

void* libc() { return dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD); }

void malloc_bare(benchmark::State& state) { allocate_and_free(state, libc()); }

void malloc_hooked(benchmark::State& state) {
  if (dlsym(RTLD_DEFAULT, "malloc") == dlsym(libc(), "malloc")) {
    state.SkipWithError("the probe is not preloaded; run ci/bench");
    return;
  }
  allocate_and_free(state, RTLD_DEFAULT);
}

BENCHMARK(malloc_bare)->Arg(64)->Arg(1 << 20)->ThreadRange(1, 2);
BENCHMARK(malloc_hooked)->Arg(64)->Arg(1 << 20)->ThreadRange(1, 2);

}  // namespace
