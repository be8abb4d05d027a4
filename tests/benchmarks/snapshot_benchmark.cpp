#include <benchmark/benchmark.h>
#include <malloc.h>

#include <ctime>

#include "harness/inspect/snapshot/judge_snapshot.hpp"
#include "harness/util/process.hpp"
#include "harness/util/scratch.hpp"

namespace membisect {
namespace {

/// The least of three, in CPU time, and without the time that freeing takes.
double seconds_of_pickle_load(const fs::path& file) {
  return std::stod(run_captured({{TEST_PYTHON, "-c",
                                  "import pickle, sys, time\n"
                                  "def load():\n"
                                  "    with open(sys.argv[1], 'rb') as file:\n"
                                  "        start = time.process_time()\n"
                                  "        kept = pickle.load(file)\n"
                                  "        return time.process_time() - start\n"
                                  "print(min(load() for _ in range(3)))",
                                  file}})
                       .out);
}

double resident_kibibytes(const char* field) {
  const std::string status = read_file("/proc/self/status");
  return std::stod(status.substr(status.find(':', status.find(field)) + 1));
}

template <typename Work>
void measure_on(benchmark::State& state, const fs::path& file, const Work& work) {
  malloc_trim(0);
  append_to_file("/proc/self/clear_refs", "5");  // resets the high-water mark
  const double before = resident_kibibytes("VmRSS");
  work(file);
  state.counters["added_KiB"] = resident_kibibytes("VmHWM") - before;
  const std::clock_t start = std::clock();
  for ([[maybe_unused]] auto iteration : state) work(file);
  const double seconds =
      static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / static_cast<double>(state.iterations());
  state.counters["file_KiB"] = static_cast<double>(fs::file_size(file)) / kib;
  state.counters["times_pickle_load"] = seconds_of_pickle_load(file) / seconds;
}

void only_read(const fs::path& file) { benchmark::DoNotOptimize(snapshot::read_snapshot(file)); }

void read_and_inspect(const fs::path& file) {
  benchmark::DoNotOptimize(snapshot::inspect(snapshot::read_snapshot(file), mib));
}

void made_snapshot(benchmark::State& state, void (*work)(const fs::path&)) {
  const Scratch scratch(fs::temp_directory_path() / "membisect-benchmark");
  const fs::path file = scratch.path() / "made.pickle";
  run_captured({{TEST_PYTHON, MADE_SNAPSHOT, file, std::to_string(state.range(0)), "60"}});
  measure_on(state, file, work);
}

BENCHMARK_CAPTURE(made_snapshot, read, only_read)->Arg(300)->Arg(3'000)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(made_snapshot, inspect, read_and_inspect)
    ->Arg(300)
    ->Arg(3'000)
    ->Unit(benchmark::kMillisecond);

// Python loads these too, so name only a folder of files that you trust.
[[maybe_unused]] const bool has_own_snapshots = [] {
  const char* folder = std::getenv("MEMBISECT_BENCHMARK_SNAPSHOTS");
  if (folder == nullptr) return false;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() != ".pickle") continue;
    benchmark::RegisterBenchmark(
        ("own_snapshot/" + entry.path().stem().string()).c_str(),
        [file = entry.path()](benchmark::State& state) { measure_on(state, file, only_read); })
        ->Unit(benchmark::kMillisecond);
  }
  return true;
}();

}  // namespace
}  // namespace membisect
