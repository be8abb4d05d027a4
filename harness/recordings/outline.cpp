#include "harness/recordings/outline.hpp"

#include <algorithm>
#include <span>
#include <unordered_set>

#include "harness/injected/recording_format/file.hpp"

namespace membisect::recording {
namespace {

constexpr Number longest_period = 2048;
constexpr Number longest_stretch = 16384;

struct Step {
  std::uint64_t pattern =
      0;                // its operators and which of its own tensors they take, without sizes or numbers
  Number floor = 0;     // the highest id before it
  double elements = 0;  // that it makes
};

[[noreturn]] void reject(const std::string& why) { throw Unreadable("is damaged: " + why); }

void mix(std::uint64_t& pattern, Number number) {
  pattern = (pattern ^ static_cast<std::uint64_t>(number)) * 0x100000001B3 + 1;
}

double elements_of(const Output& output) {
  double elements = 1;
  for (const Number size : output.shape.sizes) elements *= static_cast<double>(size);
  return elements;
}

/// The steps that began, the last of which may not be whole.
std::vector<Step> read_steps(const std::string& path, Number rank, Outline& outline) {
  std::vector<Step> steps(1);  // the first stands for what comes before them
  std::vector<std::size_t> parameters;
  Number highest = 0;
  bool has_ended = false;
  Reader reader(path, rank + 1);
  while (auto event = reader.next()) {
    if (has_ended || std::holds_alternative<Hint>(*event)) reject("it has an event out of place");
    has_ended = is(*event, Action::Kind::end);
    if (is(*event, Action::Kind::step)) steps.push_back({0, highest});
    Step& step = steps.back();
    mix(step.pattern, static_cast<Number>(event->index()));
    if (const auto* callee = std::get_if<Operator>(&*event)) parameters.push_back(callee->parameters.size());
    if (const auto* input = std::get_if<Input>(&*event)) step.elements += elements_of(input->tensor);
    if (const auto* call = std::get_if<Call>(&*event)) {
      if (static_cast<std::size_t>(call->callee) >= parameters.size() ||
          parameters[call->callee] != call->arguments.size())
        reject("it calls an operator that it does not describe");
      mix(step.pattern, call->callee);
      for (const Output& output : call->outputs) step.elements += elements_of(output);
      ++outline.calls;
    }
    // These are made once, so a step that has one is like no other.
    if (std::holds_alternative<Operator>(*event) || std::holds_alternative<Group>(*event))
      mix(step.pattern, static_cast<Number>(steps.size()));
    for_each_id(*event, [&](Id id) {
      highest = std::max(highest, static_cast<Number>(id));
      mix(step.pattern, std::max<Number>(static_cast<Number>(id) - step.floor, 0));
    });
  }
  steps.erase(steps.begin());
  outline.is_cut_short = outline.is_cut_short || !has_ended;
  outline.ranks.push_back({std::max<Number>(static_cast<Number>(steps.size()) - (has_ended ? 0 : 1), 0)});
  return steps;
}

struct Steady {
  Number first = 0;
  Number end = 0;
  Number period = 0;
};

/// The most whole periods before `end` that follow one more of their kind.
Steady steady_before(const std::vector<Step>& steps, Number end) {
  Steady best;
  Number best_reach = 0;
  for (Number period = 1; period <= std::min(end / 2, longest_period); ++period) {
    Number alike = 0;
    while (alike < std::min(end - period, longest_stretch) &&
           steps[end - 1 - alike].pattern == steps[end - 1 - alike - period].pattern)
      ++alike;
    if (alike >= period && alike + period > best_reach) {
      best = {end - alike / period * period, end, period};
      best_reach = alike + period;
    }
    if (alike == std::min(end - period, longest_stretch) && alike >= period) break;
  }
  return best;
}

/// Repeating steps whose tensors are still getting larger would turn growth into a plateau.
bool are_growing(std::span<const Step> steps) {
  const std::size_t third = (steps.size() + 2) / 3;
  const double early_most = std::ranges::max(steps.first(steps.size() - third), {}, &Step::elements).elements;
  const auto [late_least, late_most] = std::ranges::minmax(steps.last(third), {}, &Step::elements);
  const double first_most = std::ranges::max(steps.first(third), {}, &Step::elements).elements;
  // Sizes that only vary, as batches of texts do, set a slightly higher record now and then.
  return late_least.elements > first_most || late_most.elements > 1.25 * early_most;
}

/// A tensor that the steps inherit and drop must have a successor, `shift` ids on, that they leave behind.
std::optional<Repeat> repeat_of(const std::string& path, Number rank, const std::vector<Step>& steps,
                                Number first, Number end) {
  const Number floor = steps[first].floor;
  Repeat repeat{first, end, floor, steps[end].floor - floor};
  std::unordered_set<Number> held;
  std::unordered_set<Number> inherited;
  Number highest = 0;
  Reader reader(path, rank + 1);
  for (Number step = -1; step < repeat.end;) {
    Event event = reader.next().value();
    step += is(event, Action::Kind::step) ? 1 : 0;
    for_each_id(event, [&](Id id) {
      const auto number = static_cast<Number>(id);
      if (step >= repeat.first && number <= floor) inherited.insert(number);
      if (is(event, Action::Kind::drop))
        held.erase(number);
      else if (number > highest)
        held.insert(highest = number);
    });
  }

  for (const Number id : inherited) {
    if (!held.contains(id)) repeat.threshold = std::min(repeat.threshold, id - 1);
  }
  const auto has_successor = [&](Number id) {
    return id <= repeat.threshold || held.contains(id + repeat.shift);
  };
  return std::ranges::all_of(inherited, has_successor) ? std::optional(repeat) : std::nullopt;
}

void find_repeats(const std::string& path, const std::vector<std::vector<Step>>& by_rank, Outline& outline) {
  std::vector<Step> together(std::ranges::min(by_rank, {}, &std::vector<Step>::size).size());
  for (const std::vector<Step>& steps : by_rank) {
    for (std::size_t at = 0; at < together.size(); ++at) {
      mix(together[at].pattern, static_cast<Number>(steps[at].pattern));
      together[at].elements += steps[at].elements;
    }
  }
  // The last step also has what the program did after its loop.
  const Steady steady = steady_before(together, static_cast<Number>(together.size()) - 1);
  if (steady.end == 0 ||
      are_growing(std::span(together).subspan(steady.first - 1, steady.end - steady.first + 1)))
    return;
  std::vector<RankOutline> ranks = outline.ranks;
  for (Number rank = 0; rank < outline.header.ranks; ++rank) {
    const auto all = repeat_of(path, rank, by_rank[rank], steady.first, steady.end);
    if (!all) return;
    ranks[rank].repeat = *all;
    ranks[rank].last_period =
        repeat_of(path, rank, by_rank[rank], steady.end - steady.period, steady.end).value_or(*all);
  }
  outline.ranks = std::move(ranks);
}

}  // namespace

Number Outline::steps() const { return std::ranges::max(ranks, {}, &RankOutline::steps).steps; }

Outline outline_of(const std::string& path) {
  const auto first = Reader(path, 0).next();
  if (!first) throw Unreadable("is cut short before its first step");
  if (!std::holds_alternative<Header>(*first)) reject("it has no header");
  Outline outline{std::get<Header>(*first)};
  if (outline.header.ranks < 1 || outline.header.ranks > most_ranks)
    throw Unreadable("has no rank, or more than 256");
  std::vector<std::vector<Step>> by_rank;
  by_rank.reserve(outline.header.ranks);
  for (Number rank = 0; rank < outline.header.ranks; ++rank)
    by_rank.push_back(read_steps(path, rank, outline));
  if (outline.is_cut_short) {
    const Number common = std::ranges::min(outline.ranks, {}, &RankOutline::steps).steps;
    if (common == 0) throw Unreadable("is cut short before the end of its first step");
    for (RankOutline& rank : outline.ranks) rank.steps = common;
  }
  find_repeats(path, by_rank, outline);
  return outline;
}

}  // namespace membisect::recording
