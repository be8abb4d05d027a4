#include "harness/verdict/loop_runs.hpp"

#include <algorithm>
#include <cmath>

#include "harness/verdict/trend.hpp"

namespace membisect {
namespace {

/// A loop that took less of the time than this, beside the longest, is a detail of the program.
constexpr double least_share_of_time = 0.2;

bool is_backward(const LoopRun& run) {
  return run.loop->kind == LoopKind::call && run.loop->function == "backward";
}
bool is_worker(const LoopRun& run) { return run.loop->function == "_worker_loop"; }

bool is_named(const Loop& loop, const std::string& chosen) {
  const std::string name = chosen.starts_with("./") ? chosen.substr(2) : chosen;
  return loop.identity() == name || ("/" + loop.place()).ends_with("/" + name) ||
         name.ends_with("/" + loop.place());
}

std::vector<LoopRun> runs_in(const ProcessSeries& process) {
  std::map<std::int64_t, LoopRun> by_id;
  for (const Sample& sample : process.samples) {
    const auto loop = process.loops.find(sample.loop);
    if (loop == process.loops.end()) continue;
    by_id.try_emplace(sample.loop, LoopRun{&process, &loop->second}).first->second.samples.push_back(&sample);
  }
  std::vector<LoopRun> runs;
  runs.reserve(by_id.size());
  for (auto& [id, run] : by_id) runs.push_back(std::move(run));
  return runs;
}

std::vector<LoopRun> runs_named(const Series& series, const std::string& chosen) {
  std::vector<LoopRun> named;
  for (const ProcessSeries& process : series.processes) {
    for (LoopRun& run : runs_in(process)) {
      if (is_named(*run.loop, chosen)) named.push_back(std::move(run));
    }
  }
  return named;
}

std::vector<LoopRun> long_runs_in(const ProcessSeries& process) {
  std::vector<LoopRun> runs = runs_in(process);
  if (runs.empty()) return runs;
  // Where there is training, it is the main work, however long the data took to prepare. Else the last long
  // loop is.
  const auto backward = std::ranges::find_if(
      runs, [](const LoopRun& run) { return is_backward(run) && run.samples.size() >= fewest_readings; });
  const LoopRun* main =
      backward != runs.end() ? &*backward : &*std::ranges::max_element(runs, {}, &LoopRun::span);
  const Seconds shortest = least_share_of_time * main->span();
  for (const LoopRun& run : runs) {
    const bool is_later = run.samples.front()->time > main->samples.back()->time;
    if (backward == runs.end() && is_later && run.span() >= shortest && run.samples.size() >= fewest_readings)
      main = &run;
  }
  const Seconds main_began = main->samples.front()->time;
  for (LoopRun& run : runs) run.is_setup = run.samples.back()->time < main_began;
  std::erase_if(runs, [&](const LoopRun& run) { return run.span() < shortest; });
  return runs;
}

/// Higher for a loop more like the program's steps.
double step_likeness(const LoopRun& run, std::int64_t backward_calls) {
  const auto iterations = static_cast<double>(std::max<std::int64_t>(1, run.loop->iterations));
  const bool is_call = run.loop->kind == LoopKind::call;
  if (backward_calls >= static_cast<std::int64_t>(fewest_readings)) {
    return -std::abs(std::log2(iterations / static_cast<double>(backward_calls))) - (is_call ? 1 : 0);
  }
  // The innermost, unless it is a short or a hot inner loop.
  const bool is_inner = run.samples.back()->entry > 1;
  const bool is_detail = is_inner && (run.iterations_per_entry() < 8 || run.span() / iterations < 1e-4);
  return is_detail || is_call ? 1 / iterations : iterations;
}

}  // namespace

double LoopRun::iterations_per_entry() const {
  return static_cast<double>(samples.back()->iteration + 1) /
         static_cast<double>(std::max<std::int64_t>(1, samples.back()->entry));
}

std::vector<LoopRun> loops_to_judge(const Series& series, const std::string& chosen) {
  std::vector<LoopRun> runs;
  if (chosen.empty()) {
    for (const ProcessSeries& process : series.processes)
      std::ranges::move(long_runs_in(process), std::back_inserter(runs));
  } else {
    runs = runs_named(series, chosen);
  }
  std::erase_if(runs, [](const LoopRun& run) { return run.samples.size() < fewest_readings; });
  return runs;
}

std::optional<LoopRun> step_loop(const Series& series, const std::string& chosen) {
  if (!chosen.empty()) {
    const auto named = runs_named(series, chosen);
    if (named.empty()) return std::nullopt;
    return std::ranges::max(named, {}, [](const LoopRun& run) { return run.loop->iterations; });
  }
  std::optional<LoopRun> best;
  const auto standing = [](const LoopRun& run) {
    const auto& loops = run.process->loops;
    const bool trains =
        std::ranges::any_of(loops, [](const auto& entry) { return entry.second.function == "backward"; });
    return std::tuple(trains, !is_worker(run), run.span());
  };
  for (const ProcessSeries& process : series.processes) {
    std::vector<LoopRun> runs = long_runs_in(process);
    std::erase_if(runs, [](const LoopRun& run) { return run.is_setup; });
    if (runs.empty()) continue;
    const auto backward = std::ranges::find_if(runs, is_backward);
    const std::int64_t calls = backward == runs.end() ? 0 : backward->loop->iterations;
    const LoopRun likeliest =
        std::ranges::max(runs, {}, [&](const LoopRun& run) { return step_likeness(run, calls); });
    if (!best || standing(likeliest) > standing(*best)) best = likeliest;
  }
  return best;
}

std::vector<std::string> loop_places(const Series& series) {
  std::set<std::string> places;
  for (const ProcessSeries& process : series.processes) {
    for (const auto& [id, loop] : process.loops) places.insert(loop.place());
  }
  return {places.begin(), places.end()};
}

}  // namespace membisect
