#include "bisect/reduce/shrinker.hpp"

#include <deque>

#include "bisect/reduce/syntax/printer.hpp"
#include "harness/system/interrupt.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// An edit that loses more of the signal than this may have left another, smaller one.
constexpr double least_share_of_signal = 1.0 / 8;

bool needs_observation(python::Pass pass) {
  using namespace python;
  constexpr std::array blind{drop_annotations, drop_statements, inline_functions, inline_variables,
                             restore_names,    drop_arguments,  shrink_numbers};
  return std::ranges::count(blind, pass) == 0;
}

bool loses_a_binding(const python::Usages& before, const python::Usages& after) {
  const std::set<std::string> unbound = python::unbound_in(after);
  const std::set<std::string> built_in = python::unbound_in(before);
  return std::ranges::any_of(before, [&](const auto& entry) {
    const auto& [scope, name] = entry.first;
    return scope != python::attribute_scope && entry.second.bindings > 0 && unbound.contains(name) &&
           !built_in.contains(name);
  });
}

/// In a fork, `import a.b` has been done for it, so a run would not miss that.
bool loses_a_submodule(const python::Node& before, const std::string& after) {
  return has(before, [&](const python::Node& node) {
    return node.is(python::Syntax::import) && contains(node.text, ".") && node[1].text.empty() &&
           contains(after, node.text + ".") && !contains(after, "import " + node.text);
  });
}

}  // namespace

Shrinker::Shrinker(Specimen first, Tester& tester, const Symptom& symptom, Seconds deadline,
                   std::function<void(const Specimen&)> keep)
    : best_(std::move(first)),
      tester_(tester),
      symptom_(symptom),
      deadline_(deadline),
      keep_(std::move(keep)) {
  measure();
}

bool Shrinker::has_time() const { return monotonic_seconds() < deadline_; }

Terms Shrinker::terms() const {
  return {least_, std::min(3 + 4 * best_.sighting.seconds, std::max(0.1, deadline_ - monotonic_seconds()))};
}

void Shrinker::measure() {
  usages_ = resolve(best_.program.code);
  size_ = size_of(best_.program.code, usages_, listing_of(best_.program.code).text);
}

void Shrinker::adopt(Program program, const Sighting& sighting) {
  best_ = {std::move(program), sighting};
  is_observed_ = false;
  measure();
  keep_(best_);
}

/// With no good side to show it, a climb that has become steeper is one of the reducer's own making.
bool Shrinker::is_acceptable(const std::optional<Sighting>& sighting) const {
  return sighting && (symptom_.has_good_side() || symptom_.course() != Course::climb ||
                      sighting->bad < 1.25 * best_.sighting.bad);
}

void Shrinker::observe() {
  if (std::exchange(is_observed_, true)) return;
  Terms patient = terms();
  patient.timeout = std::min(3 * patient.timeout, std::max(0.1, deadline_ - monotonic_seconds()));
  seen_ = tester_.observe(best_.program, patient.timeout);
  walk(best_.program.code, [&](python::Node& node) {
    const python::Value* value = node.is(python::Syntax::constant) ? seen_.value_of(node) : nullptr;
    if (value != nullptr) node.names_file = value->names_file;
  });
  measure();
}

std::optional<Program> Shrinker::edited(const python::Batch& edits, python::Orphans orphans,
                                        bool& applies) const {
  Program program = best_.program;
  python::Node& code = program.code;
  applies = std::ranges::count_if(edits, [&](const python::Edit& edit) { return edit(code); }) > 0;
  if (!applies) return std::nullopt;
  tidy(code);
  drop_orphans(code, usages_, orphans);
  const python::Usages usages = resolve(code);
  const python::Listing listing = listing_of(code);
  const bool loses_steps = listing.step_line == 0 && has(best_.program.code, &python::Node::is_step);
  if (loses_steps || !(size_of(code, usages, listing.text) < size_) || loses_a_binding(usages_, usages) ||
      loses_a_submodule(best_.program.code, listing.text))
    return std::nullopt;
  return program;
}

void Shrinker::apply(python::Pass pass) {
  if (!has_time()) return;
  if (needs_observation(pass)) observe();
  const python::Plan plan = pass(best_.program.code, seen_);
  std::deque<python::Batch> waiting(plan.batches.begin(), plan.batches.end());
  const auto halve = [&](const python::Batch& edits) {
    if (edits.size() < 2) return;
    const auto middle = edits.begin() + std::ssize(edits) / 2;
    waiting.emplace_front(middle, edits.end());
    waiting.emplace_front(edits.begin(), middle);
  };
  while (!waiting.empty() && has_time()) {
    std::vector<python::Batch> batches;
    std::vector<Program> programs;
    while (!waiting.empty() && programs.size() < tester_.width_for(best_.program) && has_time()) {
      throw_if_interrupted();
      python::Batch edits = std::move(waiting.front());
      waiting.pop_front();
      bool applies = false;
      if (auto program = edited(edits, plan.orphans, applies)) {
        programs.push_back(std::move(*program));
        batches.push_back(std::move(edits));
      } else if (applies) {
        halve(edits);
      }
    }
    const auto answers = tester_.test(programs, terms());
    const auto winner =
        std::ranges::find_if(answers, [&](const auto& answer) { return is_acceptable(answer); }) -
        answers.begin();
    for (auto at = std::ssize(answers); at-- > 0;) {
      if (!is_acceptable(answers[at])) {
        halve(batches[at]);
      } else if (at != winner) {
        waiting.push_front(std::move(batches[at]));
      }
    }
    if (winner < std::ssize(answers)) adopt(std::move(programs[winner]), *answers[winner]);
  }
}

bool Shrinker::apply_all(std::initializer_list<python::Pass> passes) {
  const auto text = [&] { return listing_of(best_.program.code).text; };
  const std::string before = text();
  for (const python::Pass pass : passes) apply(pass);
  return text() != before && has_time();
}

bool Shrinker::try_instead(const Program& program) {
  if (!has_time()) return false;
  const auto answer = tester_.test({program}, terms())[0];
  if (is_acceptable(answer)) adopt(program, *answer);
  return is_acceptable(answer);
}

/// Tries to do without what is not in the code: ranks, the working folder, and for a peak the steps.
void Shrinker::loosen() {
  for (const Program& program : with_fewer_ranks(best_.program)) {
    if (try_instead(program)) break;
  }
  if (Program alone = best_.program; std::exchange(alone.needs_folder, false)) try_instead(alone);
  if (Program whole = best_.program; symptom_.course() == Course::peak && std::exchange(whole.steps, 0) > 0) {
    walk(whole.code, [](python::Node& node) { node.is_step = false; });
    try_instead(whole);
  }
}

bool Shrinker::run() {
  using namespace python;
  const auto hold_signal = [&] {
    least_ = least_share_of_signal * (best_.sighting.bad - best_.sighting.good);
  };
  hold_signal();
  if (!is_plain_python(best_.program.command)) loosen();
  apply_all({drop_what_never_ran, drop_annotations, fold_constants});
  // Each level is reached only when those before it, whose edits take more at a time, have nothing left.
  while (has_time()) {
    if (apply_all({drop_statements, synthesize_variables, dissolve_classes, inline_functions, unwrap_blocks,
                   drop_what_never_ran, fold_constants}))
      continue;
    loosen();
    if (apply_all({hoist_operands, drop_arguments, synthesize_operands, inline_variables})) continue;
    least_ = 0;
    const bool has_shrunk = apply_all({shrink_numbers, restore_names});
    hold_signal();
    if (!has_shrunk) break;
  }
  return has_time();
}

}  // namespace membisect
