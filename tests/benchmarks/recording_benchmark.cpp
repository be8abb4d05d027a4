#include <benchmark/benchmark.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "harness/recordings/outline.hpp"
#include "harness/util/installation.hpp"
#include "harness/util/process.hpp"
#include "harness/util/scratch.hpp"
#include "tests/support/made_recording.hpp"

namespace membisect::recording {
namespace {

/// Runs one of the programs here under a subcommand, on one thread, and returns the document.
nlohmann::json measure_program(std::vector<std::string> words, const fs::path& folder,
                               const std::string& program, const std::vector<std::string>& arguments = {}) {
  fs::copy(fs::path(PROGRAMS) / program, folder, fs::copy_options::overwrite_existing);
  const std::string torch = find_tool("micromamba") ? "conda.pytorch" : "torch";
  words.insert(words.begin(), MEMBISECT);
  words.insert(words.end(), {"python=3.11,transformers==4.55.0,env.OMP_NUM_THREADS=1," + torch + "==2.5.1",
                             "--json", "--", "python", program});
  words.insert(words.end(), arguments.begin(), arguments.end());
  Command command{words};
  command.folder = folder;
  return nlohmann::json::parse(run_captured(command).out);
}

void bert_base_step(benchmark::State& state, const std::vector<std::string>& subcommand) {
  const Scratch scratch(fs::temp_directory_path() / "membisect-benchmark");
  for ([[maybe_unused]] auto iteration : state) {
    const std::string log =
        read_file(measure_program(subcommand, scratch.path(), "bert_base.py")["log"].get<std::string>());
    double seconds = 0;
    std::istringstream(log.substr(log.rfind("seconds") + 7)) >> seconds >>
        state.counters["processor_seconds"].value;
    state.SetIterationTime(seconds);
  }
}

BENCHMARK_CAPTURE(bert_base_step, unrecorded, {"run", "--no-diagnose"})
    ->UseManualTime()
    ->Iterations(1)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(bert_base_step, recorded, {"record", "-o", "job.rec"})
    ->UseManualTime()
    ->Iterations(1)
    ->Unit(benchmark::kMillisecond);

void record_and_replay_steps(benchmark::State& state) {
  const Scratch scratch(fs::temp_directory_path() / "membisect-benchmark");
  const std::string steps = std::to_string(state.range(0));
  for ([[maybe_unused]] auto iteration : state) {
    const auto recorded = measure_program({"record", "-o", "job.rec", "--duration", "1h"}, scratch.path(),
                                          "hoarding.py", {steps});
    if (recorded["steps"] != state.range(0) || recorded["replay"]["matches"] != true)
      state.SkipWithError("the replay differs");
    state.counters["file_bytes"] = recorded["bytes"].get<double>();
    const std::string log = read_file(recorded["log"].get<std::string>());
    double seconds = 0;
    std::istringstream(log.substr(log.rfind("seconds") + 7)) >> seconds >> state.counters["gained_KiB"].value;
    state.SetIterationTime(seconds);
  }
}

BENCHMARK(record_and_replay_steps)
    ->Arg(10'000)
    ->Arg(100'000)
    ->UseManualTime()
    ->Iterations(1)
    ->Unit(benchmark::kMillisecond);

void write_and_check_recording(benchmark::State& state) {
  const Scratch scratch(fs::temp_directory_path() / "membisect-benchmark");
  const fs::path file = scratch.path() / "job.rec";
  for ([[maybe_unused]] auto iteration : state) {
    write_steps(file, state.range(0) / 1000, [](Writer& writer, Number step) {
      for (Number call = 0; call < 1000; ++call) replace_last(writer, 1000 * step + call);
    });
    if (!outline_of(file).can_repeat()) state.SkipWithError("the steady steps were not found");
  }
  state.counters["file_bytes"] = static_cast<double>(fs::file_size(file));
}

BENCHMARK(write_and_check_recording)->Arg(100'000)->Arg(1'000'000)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace membisect::recording
