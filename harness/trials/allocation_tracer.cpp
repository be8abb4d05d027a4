#include "harness/trials/allocation_tracer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/analysis/verdict/growth.hpp"
#include "harness/analysis/verdict/oom.hpp"
#include "harness/analysis/verdict/peaks.hpp"
#include "harness/execution/trial/gpu_launch.hpp"
#include "harness/trials/trace_plan.hpp"
#include "harness/util/text/text_file.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

std::string code_at(const std::string& site, const fs::path& folder) {
  constexpr std::size_t longest = 200;
  const std::size_t colon = site.rfind(':');
  if (colon == std::string::npos) return "";
  const std::string source = read_text_file(folder / site.substr(0, colon)).value_or("");
  const auto lines = split(source, '\n');
  const std::size_t line = std::strtoul(site.c_str() + colon + 1, nullptr, 10);
  return line == 0 || line > lines.size() ? "" : std::string(trimmed(lines[line - 1]).substr(0, longest));
}

std::vector<SiteShare> differences(const Diagnosis& bad, const Diagnosis& good, const fs::path& folder) {
  std::vector<SiteShare> sites;
  for (const auto& [site, share] : bad.shares) {
    const Bytes usual = good.shares.contains(site) ? good.shares.at(site).most : 0;
    if (!site.empty() && share.most > usual)
      sites.push_back({site, code_at(site, folder), usual, share.most});
  }
  std::ranges::stable_sort(sites, std::greater{}, [](const SiteShare& one) { return one.bad - *one.good; });
  return sites;
}

bool is_native(const Finding& finding, const Series& series) {
  return finding.is_outside_python ||
         std::ranges::none_of(series.processes,
                              [](const ProcessSeries& process) { return !process.python_version.empty(); });
}

std::optional<Finding> finding_like(const Finding& like, const Trial& trial, const std::string& loop) {
  if (like.kind == Kind::peak) {
    const Peak peak = demand_of(trial, like.metric).value_or(Peak{});
    if (peak.own <= 0) return std::nullopt;
    return Finding{.kind = Kind::peak,
                   .metric = like.metric,
                   .rank = peak.rank,
                   .process = peak.in_worker ? "worker" : "main",
                   .bytes = like.bytes,
                   .device = peak.device,
                   .demand = peak.own};
  }
  for (const Growth& growth : growths_in(trial.series, loop)) {
    const Finding& own = growth.finding;
    if (own.metric == like.metric && own.is_climbing() && 20 * own.bytes >= like.bytes) return own;
  }
  return std::nullopt;
}

/// Makes the shares add up to `bytes`.
Diagnosis scaled_to(Bytes bytes, Diagnosis diagnosis) {
  Bytes total = 0;
  for (const auto& [site, share] : diagnosis.shares) total += share.bytes;
  for (auto& [site, share] : diagnosis.shares) {
    share.bytes = share.most = std::llround(static_cast<double>(share.bytes) * static_cast<double>(bytes) /
                                            static_cast<double>(std::max<Bytes>(total, 1)));
  }
  return diagnosis;
}

}  // namespace

std::optional<Diagnosis> AllocationTracer::run(const Finding& finding, const MeasuredEnv& traced) {
  const auto [known, is_new] =
      known_.try_emplace({point_of(traced.environment),
                          fmt::format("{} {} {} {} {} {} {}", name_of(finding.kind), name_of(finding.metric),
                                      finding.rank.value_or(-1), finding.device.value_or(-1), finding.process,
                                      finding.step, finding.is_climbing())});
  std::optional<Diagnosis>& best = known->second;
  if (!is_new) return best;
  // Tracing slows Python code, and looking through the heap takes some seconds.
  const TrialSpec trial_spec{.step_file = trial_spec_.step_file,
                             .timeout = 60 + 5 * traced.trial.seconds,
                             .memory = trial_spec_.memory,
                             .diagnosis = plan_for(finding)};
  const Reuse reuse = forgotten_.contains(point_of(traced.environment)) ? Reuse::never : reuse_;
  const auto ran =
      runner_.run({traced.environment, trial_spec, reuse, traced.label + " again, to find the line"});
  if (!ran) return std::nullopt;
  runs_ += ran->cached ? 0 : 1;
  for (const ProcessSeries& process : ran->trial.series.processes) {
    const auto preference = [](const Diagnosis& one) { return std::tuple(one.is_complete, one.gain); };
    if (process.diagnosis && (!best || preference(*process.diagnosis) > preference(*best)))
      best = process.diagnosis;
  }
  return best;
}

std::optional<Cure> AllocationTracer::try_expandable_segments(const MeasuredEnv& traced) {
  Cure cure{"expandable_segments:True"};
  ResolvedEnv environment = traced.environment;
  std::string settings = allocator_settings(environment);
  if (contains(settings, cure.setting)) return std::nullopt;
  environment.hardware.erase("allocator");
  for (const char* name : allocator_variables)
    environment.env[name] = settings + (settings.empty() ? "" : ",") + cure.setting;
  TrialSpec trial_spec = trial_spec_;
  trial_spec.trusts_guesses = true;
  trial_spec.timeout = 60 + 5 * traced.trial.seconds;
  if (const auto loop = step_loop(traced.trial.series, trial_spec.step_loop);
      loop && traced.trial.ending != Ending::exit) {
    trial_spec.steps = loop->loop->iterations + (traced.trial.ending == Ending::oom ? 2 : 0);
    trial_spec.step_loop = loop->loop->identity();
    trial_spec.duration.reset();
  }
  const auto ran = runner_.run({environment, trial_spec, reuse_, traced.label + " with " + cure.setting});
  if (!ran || !is_measurement(ran->trial.ending)) return std::nullopt;
  runs_ += ran->cached ? 0 : 1;
  const auto peak = [](const Trial& trial, Metric metric) {
    return peak_of(trial.series, metric).value_or(Peak{}).own;
  };
  const auto unusable = [&](const Trial& trial) {
    return peak(trial, Metric::cuda_reserved) - peak(trial, Metric::cuda_allocated);
  };
  cure.reserved_before = peak(traced.trial, Metric::cuda_reserved);
  cure.reserved_after = peak(ran->trial, Metric::cuda_reserved);
  cure.works = ran->trial.ending != Ending::oom &&
               (traced.trial.ending == Ending::oom || 4 * unusable(ran->trial) <= unusable(traced.trial));
  return cure;
}

void AllocationTracer::forget(const ResolvedEnv& environment) {
  const Point& point = *forgotten_.insert(point_of(environment)).first;
  std::erase_if(known_, [&](const auto& entry) { return entry.first.first == point; });
}

std::string AllocationTracer::obstacle_to(const Finding& finding, const MeasuredEnv& traced) const {
  if (!environments_.workload_at({}).recording.empty()) return "a replay has no source";
  if (is_native(finding, traced.trial.series)) return "lines are known only in Python programs";
  if (in_place_)
    return "finding it takes a second run, which a real job is not given; run it without --in-place";
  return plan_for(finding).empty() ? "no stretch of steps shows it clearly enough" : "";
}

std::optional<Diagnosis> AllocationTracer::survey(const Finding& like, const MeasuredEnv& traced) {
  const auto own = finding_like(like, traced.trial, trial_spec_.step_loop);
  if (!own) return Diagnosis{};
  auto diagnosis = obstacle_to(*own, traced).empty() ? run(*own, traced) : std::nullopt;
  if (!diagnosis || diagnosis->shares.empty()) return std::nullopt;
  return like.kind == Kind::peak ? diagnosis : scaled_to(own->bytes, *diagnosis);
}

void AllocationTracer::diagnose(Finding& finding, const MeasuredEnv& traced, const MeasuredEnv* good) {
  finding.why_no_site = obstacle_to(finding, traced);
  if (!finding.why_no_site.empty()) {
    if (environments_.workload_at({}).recording.empty() && is_native(finding, traced.trial.series))
      finding.held_by = {HolderKind::native, "native code"};
  } else if (auto diagnosis = run(finding, traced)) {
    const StringMap libraries = diagnosis->libraries;
    const bool compares =
        good != nullptr && (finding.kind == Kind::peak ||
                            (finding.is_climbing() && good->environment.rev == traced.environment.rev));
    const auto healthy = compares ? survey(finding, *good) : std::nullopt;
    if (compares && finding.kind == Kind::peak) {
      if (healthy)
        sites_ = differences(*diagnosis, *healthy, environments_.workload_at(traced.environment).folder);
      diagnosis = subtract_baseline(*diagnosis, healthy.value_or(Diagnosis{}));
    } else if (healthy && !healthy->shares.empty()) {
      // The line of a leak that both sides have is no news.
      const std::string site = subtract_baseline(scaled_to(finding.bytes, *diagnosis), *healthy).site;
      if (!site.empty() && site != diagnosis->site) diagnosis = {.site = site, .gain = diagnosis->gain};
    }
    apply_diagnosis(*diagnosis, finding);
    if (!finding.site.empty()) finding.library = value_in(libraries, finding.site);
  } else {
    finding.why_no_site = "a second run did not get to the same point";
  }
  if (finding.metric == Metric::cuda_reserved && !in_place_) finding.cure = try_expandable_segments(traced);
  finding.code = code_at(finding.site, environments_.workload_at(traced.environment).folder);
  if (!finding.site.empty()) finding.why_no_site.clear();
}

void AllocationTracer::diagnose(std::vector<Finding>& findings, const MeasuredEnv& traced) {
  constexpr std::size_t most_runs = 3;
  std::vector<const Finding*> done;
  for (Finding& finding : findings) {
    // Ranks run the same program, and pinned holes have the line of what pins them.
    const auto twin = std::ranges::find_if(done, [&](const Finding* other) {
      if (other->metric == Metric::host_reserved)
        return other->rank == finding.rank && finding.metric == Metric::host_heap && finding.is_climbing();
      if (finding.kind == Kind::peak) return other->kind == Kind::accumulation && other->rank == finding.rank;
      return std::tie(other->metric, other->step, other->process, other->shape) ==
                 std::tie(finding.metric, finding.step, finding.process, finding.shape) &&
             10 * std::abs(other->bytes - finding.bytes) < finding.bytes;
    });
    if (twin != done.end()) {
      std::tie(finding.site, finding.code, finding.library, finding.held_by) =
          std::tie((*twin)->site, (*twin)->code, (*twin)->library, (*twin)->held_by);
      if (finding.kind == Kind::leak && (*twin)->kind == Kind::garbage) finding.kind = Kind::garbage;
    } else if (done.empty() || ((finding.is_climbing() || finding.metric == Metric::cuda_reserved) &&
                                done.size() < most_runs)) {
      diagnose(finding, traced);
      done.push_back(&finding);
    }
  }
}

}  // namespace membisect
