#include "harness/diagnosis/diagnostician.hpp"

#include <algorithm>
#include <cmath>

#include "harness/diagnosis/plan.hpp"
#include "harness/trial/gpu_launch.hpp"
#include "harness/verdict/loop_runs.hpp"
#include "harness/verdict/peaks.hpp"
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

bool ran_python(const Series& series) {
  return std::ranges::any_of(series.processes,
                             [](const ProcessSeries& process) { return !process.python_version.empty(); });
}

}  // namespace

std::optional<Diagnosis> Diagnostician::run(const Finding& finding, const Patient& patient) {
  // Tracing slows Python code, and looking through the heap takes some seconds.
  const Limits limits{.step_file = limits_.step_file,
                      .timeout = 60 + 5 * patient.trial.seconds,
                      .memory = limits_.memory,
                      .diagnosis = plan_for(finding)};
  const auto measured =
      bench_.measure({patient.lock, limits, reuse_, patient.label + " again, to find the line"});
  const auto* ran = std::get_if<Measured>(&measured);
  if (ran == nullptr) return std::nullopt;
  runs_ += ran->cached ? 0 : 1;
  std::optional<Diagnosis> best;
  for (const ProcessSeries& process : ran->trial.series.processes) {
    const auto standing = [](const Diagnosis& one) { return std::tuple(one.is_complete, one.gain); };
    if (process.diagnosis && (!best || standing(*process.diagnosis) > standing(*best)))
      best = process.diagnosis;
  }
  return best;
}

std::optional<Cure> Diagnostician::try_expandable_segments(const Patient& patient) {
  Cure cure{"expandable_segments:True"};
  Lock lock = patient.lock;
  std::string settings = allocator_settings(lock);
  if (contains(settings, cure.setting)) return std::nullopt;
  lock.hardware.erase("allocator");
  lock.env[allocator_variable] = settings + (settings.empty() ? "" : ",") + cure.setting;
  Limits limits = limits_;
  limits.timeout = 60 + 5 * patient.trial.seconds;
  if (const auto loop = step_loop(patient.trial.series, limits.step_loop);
      loop && patient.trial.ending != Ending::exit) {
    limits.steps = loop->loop->iterations + (patient.trial.ending == Ending::oom ? 2 : 0);
    limits.step_loop = loop->loop->identity();
    limits.duration.reset();
  }
  const auto measured = bench_.measure({lock, limits, reuse_, patient.label + " with " + cure.setting});
  const auto* ran = std::get_if<Measured>(&measured);
  if (ran == nullptr || !is_measurement(ran->trial.ending)) return std::nullopt;
  runs_ += ran->cached ? 0 : 1;
  const auto peak = [](const Trial& trial, Metric metric) {
    return peak_of(trial.series, metric).value_or(Peak{}).own;
  };
  const auto unusable = [&](const Trial& trial) {
    return peak(trial, Metric::cuda_reserved) - peak(trial, Metric::cuda_allocated);
  };
  cure.reserved_before = peak(patient.trial, Metric::cuda_reserved);
  cure.reserved_after = peak(ran->trial, Metric::cuda_reserved);
  cure.works = ran->trial.ending != Ending::oom &&
               (patient.trial.ending == Ending::oom || 4 * unusable(ran->trial) <= unusable(patient.trial));
  return cure;
}

void Diagnostician::diagnose(Finding& finding, const Patient& patient, const Patient* good) {
  if (!bench_.workload().recording.empty()) {
    finding.why_no_site = "a replay has no source";
  } else if (!ran_python(patient.trial.series) || (finding.step.empty() && finding.kind != Kind::peak)) {
    finding.held_by = {HolderKind::native, "native code"};
    finding.why_no_site = "lines are known only in Python programs";
  } else if (bench_.runs_in_place()) {
    finding.why_no_site =
        "finding it takes a second run, which a real job is not given; run it without --in-place";
  } else if (plan_for(finding).empty()) {
    finding.why_no_site = "no stretch of steps shows it clearly enough";
  } else if (auto diagnosis = run(finding, patient)) {
    if (good != nullptr && finding.kind == Kind::peak) {
      const auto lower = peak_of(good->trial.series, finding.metric).value_or(Peak{});
      const Finding usual{.kind = Kind::peak,
                          .metric = finding.metric,
                          .rank = lower.rank,
                          .process = lower.in_worker ? "worker" : "main",
                          .device = lower.device,
                          .demand = lower.own};
      const auto healthy = plan_for(usual).empty() ? std::nullopt : run(usual, *good);
      if (healthy) sites_ = differences(*diagnosis, *healthy, bench_.workload_at(patient.lock).folder);
      diagnosis = beyond(*diagnosis, healthy.value_or(Diagnosis{}));
    }
    apply_diagnosis(*diagnosis, finding);
  } else {
    finding.why_no_site = "a second run did not get to the same point";
  }
  if (finding.metric == Metric::cuda_reserved && !bench_.runs_in_place())
    finding.cure = try_expandable_segments(patient);
  finding.code = code_at(finding.site, bench_.workload_at(patient.lock).folder);
  if (!finding.site.empty()) finding.why_no_site.clear();
}

void Diagnostician::diagnose(std::vector<Finding>& findings, const Patient& patient) {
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
      std::tie(finding.site, finding.code, finding.held_by) =
          std::tie((*twin)->site, (*twin)->code, (*twin)->held_by);
      if (finding.kind == Kind::leak && (*twin)->kind == Kind::garbage) finding.kind = Kind::garbage;
    } else if (done.empty() || ((finding.is_climbing() || finding.metric == Metric::cuda_reserved) &&
                                done.size() < most_runs)) {
      diagnose(finding, patient);
      done.push_back(&finding);
    }
  }
}

}  // namespace membisect
