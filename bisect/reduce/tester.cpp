#include "bisect/reduce/tester.hpp"

#include <fmt/format.h>

#include "bisect/reduce/syntax/printer.hpp"
#include "harness/diagnosis/plan.hpp"
#include "harness/secrets/program_output.hpp"
#include "harness/system/digest.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// Calls the function of fork_server.py, where that is there.
std::string on_step(bool collects) {
  return fmt::format("getattr(__import__('sys'), 'on_step', int)({:d})", collects);
}

}  // namespace

struct Tester::Attempt {
  std::string key;
  Limits limits;
  std::set<int> site_lines;
  std::optional<Sighting> answer;
  Trial bad;
  std::optional<Symptom::Seen> seen;
  bool has_timed_out = false;
};

Limits Tester::limits_for(const Program& program, const std::string& source, int step_line,
                          Seconds timeout) const {
  Limits limits = base_;
  limits.step_loop = step_line > 0 ? fmt::format("{}:{}", Script::name, step_line) : base_.step_loop;
  if (program.steps > 0 && !limits.step_loop.empty()) limits.steps = program.steps;
  limits.timeout = timeout;
  limits.script = {source, program.command, program.needs_folder, base_.script.is_confined};
  return limits;
}

std::vector<std::optional<Sighting>> Tester::test(const std::vector<Program>& programs, const Terms& terms) {
  std::vector<Attempt> attempts(programs.size());
  std::vector<Attempt*> open;
  std::vector<Limits> scripts;
  for (std::size_t at = 0; at < programs.size(); ++at) {
    const Program& program = programs[at];
    python::Node code = program.code;
    // Over a few steps, garbage would pass for a leak. Only in a fork does a collection cost nothing.
    begin_each_step_with(code, on_step(symptom_.original().kind == Kind::leak));
    const python::Listing listing = listing_of(code);
    Attempt& attempt = attempts[at] = {
        digest(fmt::format("{} {} {} {:.0f} {} {}", shell_quoted(program.command), program.needs_folder,
                           program.steps, terms.least, stages_.may_fork(), listing.text)),
        limits_for(program, listing.text, listing.step_line, terms.timeout), listing.site_lines};
    has_site_ = has_site_ || !listing.site_lines.empty();
    const bool has_lost_site = has_site_ && listing.site_lines.empty();
    if (const auto* known = memory_.find(attempt.key)) {
      attempt.answer = *known;
    } else if (!has_lost_site) {
      open.push_back(&attempt);
      scripts.push_back(attempt.limits);
    }
  }
  candidates_ += static_cast<int>(open.size());
  std::vector<Trial> trials = stages_.run(Purpose::bad_side, scripts);
  for (std::size_t at = 0; at < open.size(); ++at) {
    Attempt& attempt = *open[at];
    const Trial& bad = attempt.bad = std::move(trials[at]);
    attempt.seen =
        symptom_.on_bad_side(bad, attempt.limits.step_loop, attempt.limits.steps.value_or(0), terms.least);
    attempt.has_timed_out = bad.ending == Ending::timeout;
    if (attempt.seen) attempt.answer = attempt.seen->sighting;
    if (!attempt.seen)
      last_problem_ =
          bad.problem.empty() ? "it does not show the finding" : with_last_line(bad.problem, bad.log_tail);
  }
  if (symptom_.has_good_side()) check_good_side(open, terms);
  if (symptom_.needs_diagnosis()) check_cause(open, terms);
  // The machine may only have been busy.
  for (const Attempt* attempt : open) {
    if (!attempt->has_timed_out) memory_.add(attempt->key, attempt->answer);
  }
  std::vector<std::optional<Sighting>> answers;
  answers.reserve(attempts.size());
  for (const Attempt& attempt : attempts) answers.push_back(attempt.answer);
  return answers;
}

void Tester::reject(Attempt& attempt, const Trial& trial, const char* why) {
  attempt.answer.reset();
  attempt.has_timed_out = trial.ending == Ending::timeout;
  last_problem_ = trial.problem.empty() ? why : with_last_line(trial.problem, trial.log_tail);
}

void Tester::check_good_side(std::vector<Attempt*> attempts, const Terms& terms) {
  std::erase_if(attempts, [](const Attempt* attempt) { return !attempt->answer; });
  std::vector<Limits> scripts(attempts.size());
  std::ranges::transform(attempts, scripts.begin(), &Attempt::limits);
  const std::vector<Trial> trials = stages_.run(Purpose::good_side, scripts);
  for (std::size_t at = 0; at < attempts.size(); ++at) {
    Attempt& attempt = *attempts[at];
    if (const auto good = symptom_.on_good_side(trials[at], attempt.bad, *attempt.seen,
                                                attempt.limits.step_loop, terms.least)) {
      attempt.answer->good = *good;
      attempt.answer->seconds = std::max(attempt.answer->seconds, trials[at].seconds);
    } else {
      reject(attempt, trials[at], "the good side is not clearly better");
    }
  }
}

void Tester::check_cause(std::vector<Attempt*> attempts, const Terms& terms) {
  std::erase_if(attempts, [](const Attempt* attempt) { return !attempt->answer; });
  std::vector<Limits> scripts;
  for (const Attempt* attempt : attempts) {
    Limits& limits = scripts.emplace_back(attempt->limits);
    Finding finding = attempt->seen->finding;
    // Each fresh trial has its script in another folder.
    if (finding.step.ends_with("/" + limits.step_loop)) finding.step = limits.step_loop;
    // Ruling out every Python holder takes seconds, and a good side does nearly as well.
    if (symptom_.has_good_side()) finding.held_by = symptom_.original().held_by;
    limits.diagnosis = plan_for(finding);
    limits.steps.reset();
    limits.timeout = 3 * terms.timeout;
  }
  const std::vector<Trial> trials = stages_.run(Purpose::diagnosis, scripts);
  for (std::size_t at = 0; at < attempts.size(); ++at) {
    Attempt& attempt = *attempts[at];
    if (!symptom_.has_same_cause(trials[at], attempt.seen->finding, attempt.site_lines))
      reject(attempt, trials[at], "another line or holder is to blame");
  }
}

python::Observation Tester::observe(Program& program, Seconds timeout) {
  python::Node code = instrumented(program.code);
  begin_each_step_with(code, on_step(false));
  const python::Listing listing = listing_of(code);
  python::Observation seen;
  for (const Purpose side : {Purpose::bad_side, Purpose::good_side}) {
    if (side == Purpose::good_side && (!symptom_.has_good_side() || std::exchange(has_observed_, true)))
      continue;
    const Trial trial = stages_.run(side, {limits_for(program, listing.text, listing.step_line, timeout)})[0];
    seen.add(read_file(trial.log).value_or(""));
  }
  return seen;
}

}  // namespace membisect
