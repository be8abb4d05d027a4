#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include <random>

#include "harness/store/matrix_store.hpp"
#include "harness/util/digest.hpp"
#include "harness/util/process.hpp"
#include "harness/util/scratch.hpp"
#include "tests/support/made_cell_runs.hpp"

namespace membisect {
namespace {

constexpr int workload_count = 10;
constexpr int env_count = 20;

/// 200 cells with eight noisy metrics each. Every week brings a new release among 60 packages, and one cell
/// in ten regresses half way.
void make_project(const fs::path& folder, int days) {
  std::string config = "[matrix]\n";
  for (int at = 0; at < workload_count; ++at)
    config += fmt::format("[workload.w{}]\ncommand = ['true']\n", at);
  for (int at = 0; at < env_count; ++at) config += fmt::format("[env.e{}]\n", at);
  write_file(folder / "membisect.toml", config);
  Store store(folder / ".membisect");
  std::mt19937 random(1);
  std::normal_distribution<> noise(1, 0.003);
  ResolvedEnv environment{"3.12.1"};
  for (int day = 0; day < days; ++day) {
    for (int at = 0; at < 60; ++at)
      environment.pip[fmt::format("package{}", at)] = {fmt::format("1.{}", (day / 7 + at) / 60)};
    std::vector<CellRunRecord> records;
    for (int cell = 0; cell < workload_count * env_count; ++cell) {
      CellRun night = night_on(day, 0);
      night.id = random_name();
      night.rev = digest(night.time);
      night.origin = {"cluster", "node17", "AMD EPYC 7763 64-Core Processor, 128 CPUs, Ubuntu 24.04"};
      night.figures.clear();
      for (const Metric metric : all_metrics) {
        const double level = cell % 10 == 3 && 2 * day > days ? 1.1 : 1;
        if (metric != Metric::host_reserved)
          night.figures.push_back({metric, std::llround(level * noise(random) * 4 * gib)});
      }
      records.push_back(
          {{fmt::format("w{}", cell % workload_count), fmt::format("e{}", cell / workload_count)},
           night,
           environment});
    }
    MatrixStore(store).add(records);
  }
}

double seconds_of_children() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

/// The whole command: reading, judging, and writing all four reports.
void matrix_report(benchmark::State& state) {
  const Scratch scratch(fs::temp_directory_path() / "membisect-benchmark");
  make_project(scratch.path(), static_cast<int>(state.range(0)));
  Command command{.arguments = {MEMBISECT, "matrix", "--report"}, .folder = scratch.path()};
  command.environment.erase("LD_PRELOAD");
  const double before = seconds_of_children();
  for ([[maybe_unused]] auto iteration : state) {
    if (run_captured(command).out.find("\n20 known, 180 passed\n") == std::string::npos)
      state.SkipWithError("the report is wrong");
  }
  state.counters["cpu_s"] = {seconds_of_children() - before, benchmark::Counter::kAvgIterations};
  state.counters["page_bytes"] =
      static_cast<double>(fs::file_size(scratch.path() / ".membisect/matrix/report.html"));
  state.counters["store_bytes"] =
      static_cast<double>(fs::file_size(scratch.path() / ".membisect/results.db"));
}

BENCHMARK(matrix_report)
    ->ArgName("nights")
    ->Arg(91)
    ->Arg(365)
    ->Arg(1460)
    ->Iterations(3)
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace membisect
