#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include "harness/analysis/series/series_format.hpp"
#include "harness/analysis/verdict/judge.hpp"
#include "harness/util/installation.hpp"
#include "harness/util/process.hpp"
#include "harness/util/scratch.hpp"

namespace membisect {
namespace {

/// What the real probe records of a Python loop that keeps 200 bytes in every hundredth step.
std::string recorded_series(std::int64_t steps) {
  const Scratch scratch(fs::temp_directory_path() / "membisect-benchmark");
  const fs::path file = scratch.path() / "series";
  write_file(file, header_line(scratch.path()));
  Command command{{TEST_PYTHON, "-c",
                   "kept = []\nfor i in range(" + std::to_string(steps) +
                       "):\n    if i % 100 == 0: kept.append(bytes(200))"}};
  command.environment["MEMBISECT_SERIES"] = file;
  command.environment["MEMBISECT_AGENT"] = support_file("agent");
  command.preload = support_file("libmembisect_probe.so");
  run_captured(command);
  return read_file_if_exists(file).value_or("");
}

void read_and_judge(benchmark::State& state) {
  const std::string text = recorded_series(state.range(0));
  Judgement judgement;
  for ([[maybe_unused]] auto iteration : state)
    judgement = judge({.series = parse_series(text)}, {.min_growth = kib});
  if (judgement.verdict != Verdict::grows || judgement.steps != state.range(0))
    state.SkipWithError("the leak was not found");
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["series_bytes"] = static_cast<double>(text.size());
  state.counters["resident_KiB"] = static_cast<double>(usage.ru_maxrss);
}

BENCHMARK(read_and_judge)->Arg(10'000)->Arg(10'000'000)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace membisect
