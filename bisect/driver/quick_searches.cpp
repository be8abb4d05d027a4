#include "bisect/driver/quick_searches.hpp"

#include <fmt/format.h>

#include "bisect/driver/clearing.hpp"
#include "bisect/driver/confirmation.hpp"
#include "bisect/driver/culprit_finder.hpp"
#include "bisect/search/replay_oracle.hpp"
#include "bisect/search/short_trial.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

bool is_the_same_difference(const Signature& predicted, const Signature& real) {
  const double ratio = predicted.excess() / real.excess();
  return predicted.finding.kind == real.finding.kind && predicted.finding.metric == real.finding.metric &&
         !predicted.is_flaky && ratio > 0.5 && ratio < 2;
}

/// Whether a release inside a boundary was skipped only because these trials could not tell its side.
bool leaves_doubt(const Conclusion& conclusion, const SearchDriver& cheap) {
  return std::ranges::any_of(conclusion.culprits, [&](const Culprit& culprit) {
    return std::ranges::any_of(cheap.tried, [&](const auto& entry) {
      return has(culprit.skipped, value_in(entry.first, culprit.factor)) &&
             (cheap.stands_in() || is_usable(entry.second.latest));
    });
  });
}

}  // namespace

std::shared_ptr<QuickSearch> search_with_short_trials(const Signature& signature, const Tried& good,
                                                      const Tried& bad, SearchDriver& whole,
                                                      const SearchContext& context) {
  const BisectOptions& options = context.options;
  if (options.trial_spec.steps || options.trial_spec.duration || options.search.scans || signature.is_flaky ||
      signature.locus || signature.finding.logged || signature.good_side_leaks())
    return nullptr;
  const auto short_trial = find_short_trial(signature, good.latest, bad.latest, options.focus());
  if (!short_trial) return nullptr;
  context.progress.note(
      fmt::format("the first {} show it, so trials stop there", counted(short_trial->steps, "step")));
  TrialSpec trial_spec = whole.trial_spec();
  trial_spec.steps = short_trial->steps;
  trial_spec.step_loop = short_trial->loop;
  trial_spec.duration.reset();
  trial_spec.until_settled = false;
  const auto stopped = [](const Tried& end, const Trial& trial) {
    return Tried{end.environment, end.label, trial, {trial}, end.role};
  };
  QuickSearch brief{{}, whole.with(trial_spec), short_trial->signature};
  const int trials_before = context.result.trials + context.result.trials_cached;
  brief.conclusion =
      CulpritFinder(context, brief.trials)
          .run(brief.signature, stopped(good, short_trial->good), stopped(bad, short_trial->bad));
  const SearchSpace space = space_between(good.measured(), bad.measured(), context.source);
  move_into_bad_environment(brief.conclusion, brief.signature, space, brief.trials);
  context.result.brief = {context.result.trials + context.result.trials_cached - trials_before,
                          short_trial->steps};
  whole.add(good);
  whole.add(bad);
  if (!leaves_doubt(brief.conclusion, brief.trials) &&
      holds_in(whole, Cost::whole_run, brief.conclusion, signature, space))
    return std::make_shared<QuickSearch>(std::move(brief));
  context.progress.note("brief trials did not explain it all; searching again with whole ones");
  return nullptr;
}

std::shared_ptr<QuickSearch> search_on_virtual_gpus(const Signature& signature, const Tried& good,
                                                    const Tried& bad, SearchDriver& whole,
                                                    const SearchContext& context) {
  const auto stand_in = context.runner.stand_in_for(bad.environment, bad.latest);
  // A virtual GPU only estimates what lies outside the allocator.
  if (!stand_in || signature.is_flaky || signature.finding.logged ||
      signature.finding.metric == Metric::cuda_external)
    return nullptr;
  const auto fall_back = [&](const char* why) {
    context.progress.note(fmt::format("{}, so the search runs on real ones", why));
    context.result.brief.reset();
    return nullptr;
  };
  context.progress.note("trying both environments on virtual GPUs, to spare the real ones");
  TrialSpec trial_spec = whole.trial_spec();
  // Small tensors are computed on the CPU, which can be too slow to be of use.
  trial_spec.timeout = 120 + 3 * std::max(good.latest.seconds, bad.latest.seconds);
  SearchDriver predicted(context, trial_spec, stand_in);
  auto ends = predicted.measure_again(good, bad);
  if (!ends) return fall_back("the program does not run on virtual GPUs");
  auto& [lower, upper] = *ends;
  const Comparison comparison = predicted.compare(lower, upper, compare_endpoints);
  const auto* difference = std::get_if<Difference>(&comparison);
  if (difference == nullptr || !is_the_same_difference(difference->signature, signature))
    return fall_back("virtual GPUs do not show the same difference");

  QuickSearch quick{{}, std::move(predicted), difference->signature};
  quick.signature.is_running_out = signature.is_running_out;
  quick.quicker = search_with_short_trials(quick.signature, lower, upper, quick.trials, context);
  quick.conclusion = quick.quicker ? quick.quicker->conclusion
                                   : CulpritFinder(context, quick.trials).run(quick.signature, lower, upper);
  const SearchSpace space = space_between(good.measured(), bad.measured(), context.source);
  if (!quick.quicker) move_into_bad_environment(quick.conclusion, quick.signature, space, quick.trials);
  whole.add(good);
  whole.add(bad);
  if (leaves_doubt(quick.conclusion, quick.trials) ||
      !holds_in(whole, Cost::real_gpu, quick.conclusion, signature, space))
    return fall_back("virtual GPUs gave no answer that holds");
  check_cleared(quick.conclusion, space, whole);
  quick.conclusion.reason += "; virtual GPUs led the search, and the two sides were confirmed on real ones";
  return std::make_shared<QuickSearch>(std::move(quick));
}

ReproCase with_quick_trials(ReproCase repro_case, const QuickSearch& quick) {
  const Trial& good = quick.trials.tried.at(point_of(repro_case.good->environment)).latest;
  const Trial& bad = quick.trials.tried.at(point_of(repro_case.bad.environment)).latest;
  const auto part = signature_like(repro_case.finding, good, bad, quick.trials.focus().step_loop);
  // The reducer needs room to lower numbers.
  if (!part || part->finding.bytes < std::min(4 * mib, repro_case.finding.bytes / 2)) return repro_case;
  std::tie(repro_case.finding.bytes, repro_case.finding.window, repro_case.finding.onset) =
      std::tie(part->finding.bytes, part->finding.window, part->finding.onset);
  std::tie(repro_case.good->trial, repro_case.bad.trial, repro_case.trial_spec) =
      std::tie(good, bad, quick.trials.trial_spec());
  for (MeasuredEnv* side : {&*repro_case.good, &repro_case.bad})
    side->environment = quick.trials.as_run(side->environment);
  return repro_case;
}

}  // namespace membisect
