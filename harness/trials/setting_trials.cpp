#include "harness/trials/setting_trials.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/analysis/causes/known_settings.hpp"
#include "harness/analysis/verdict/judge.hpp"
#include "harness/analysis/verdict/loop_runs.hpp"
#include "harness/analysis/verdict/oom.hpp"
#include "harness/execution/trial/gpu_launch.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// Nothing if it has that setting already.
std::optional<ResolvedEnv> with(const Setting& setting, ResolvedEnv environment) {
  const std::string value(setting.value);
  if (setting.factor != "allocator") {
    std::string& own = environment.env[std::string(setting.factor.substr(std::string_view("env.").size()))];
    return std::exchange(own, value) == value ? std::nullopt : std::optional(environment);
  }
  const std::string settings = allocator_settings(environment);
  if (contains(settings, value)) return std::nullopt;
  environment.hardware.erase("allocator");
  for (const char* name : allocator_variables)
    environment.env[name] = settings + (settings.empty() ? "" : ",") + value;
  return environment;
}

Bytes peak_in(const Trial& trial, Metric metric) { return demand_of(trial, metric).value_or(Peak{}).total; }

bool is_cured(const Finding& finding, const Trial& before, const Trial& after, const std::string& step_loop) {
  if (after.ending == Ending::oom || before.ending == Ending::oom) return after.ending != Ending::oom;
  if (finding.metric == Metric::cuda_reserved) {
    const auto unusable = [](const Trial& trial) {
      return peak_in(trial, Metric::cuda_reserved) - peak_in(trial, Metric::cuda_allocated);
    };
    return 4 * unusable(after) <= unusable(before);
  }
  if (finding.kind == Kind::peak)
    return 5 * (peak_in(before, finding.metric) - peak_in(after, finding.metric)) >= 4 * finding.bytes;
  const Judgement judgement = judge(after, {.step_loop = step_loop});
  return judgement.verdict != Verdict::inconclusive &&
         std::ranges::none_of(judgement.findings, [&](const Finding& other) {
           return other.metric == finding.metric && (other.is_climbing() || 5 * other.bytes > finding.bytes);
         });
}

}  // namespace

SettingTrials try_settings(const Finding& finding, const std::string& culprit, const MeasuredEnv& bad,
                           TrialSpec trial_spec, Reuse reuse, TrialRunner& runner) {
  trial_spec.trusts_guesses = true;
  trial_spec.timeout = 60 + 5 * bad.trial.seconds;
  if (const auto loop = step_loop(bad.trial.series, trial_spec.step_loop);
      loop && bad.trial.ending != Ending::exit) {
    trial_spec.steps = loop->loop->iterations + (bad.trial.ending == Ending::oom ? 2 : 0);
    trial_spec.step_loop = loop->loop->identity();
    trial_spec.duration.reset();
  }
  SettingTrials tried;
  for (const Setting& setting : settings_for(finding, culprit)) {
    const auto environment = with(setting, bad.environment);
    if (!environment) continue;
    const std::string change = fmt::format("{}={}", setting.factor, setting.value);
    const auto ran = runner.run(
        {*environment, trial_spec, reuse, fmt::format("{} with {}, as a cure", bad.label, change)});
    if (!ran || !is_measurement(ran->trial.ending)) continue;
    tried.runs += ran->cached ? 0 : 1;
    tried.cures.push_back({CureKind::setting, change,
                           is_cured(finding, bad.trial, ran->trial, trial_spec.step_loop), finding.metric,
                           peak_in(ran->trial, finding.metric), peak_in(bad.trial, finding.metric),
                           std::string(setting.source)});
  }
  return tried;
}

}  // namespace membisect
