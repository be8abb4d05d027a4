// A trace does not say where steps begin, and a pass through a model's like layers looks much as a leak
// does. So a step is trusted only when the optimizer marks it, or an allocation outside any model.

#include "harness/inspect/snapshot/steps.hpp"

#include <array>
#include <unordered_map>
#include <utility>

#include "model/text.hpp"

namespace membisect::snapshot {
namespace {

/// Whether the stack passes through a function that loops over layers, parameters or tokens.
bool is_inside_model(const Snapshot& snapshot, StackId stack) {
  constexpr std::array names{"_call_impl", "__init__", "_apply", "from_pretrained", "generate", "backward"};
  return stack == 0 || std::ranges::any_of(snapshot.stacks[stack], [&](std::uint32_t id) {
           const Frame& frame = snapshot.frames[id];
           const std::string& function = snapshot.texts[frame.function];
           const std::string& file = snapshot.texts[frame.file];
           return frame.line == 0 || std::ranges::count(names, function) > 0 ||
                  function.ends_with("forward") || function.starts_with("load") ||
                  function.starts_with("_load") || contains(file, "torch/optim/") ||
                  contains(file, "torch\\optim\\");
         });
}

/// Takes places among the trace's allocations. Most gaps must be alike, and go on for at least half the
/// trace and up to its end.
bool is_regular(const std::vector<std::int64_t>& places, std::int64_t allocations) {
  if (places.size() < 2) return false;
  std::vector<std::int64_t> gaps;
  for (std::size_t at = 1; at < places.size(); ++at) gaps.push_back(places[at] - places[at - 1]);
  std::ranges::sort(gaps);
  const std::int64_t usual = gaps[gaps.size() / 2];
  const auto alike =
      std::ranges::count_if(gaps, [&](auto gap) { return 2 * gap > usual && gap < 2 * usual; });
  return 4 * alike >= 3 * std::ssize(gaps) && 2 * usual * (alike + 1) >= allocations &&
         allocations - places.back() <= 2 * usual;
}

}  // namespace

Steps steps_in(const Snapshot& snapshot, const Device& device) {
  std::vector<Moment> moments;  // of the allocations
  // By the stack, or without one by the size.
  std::map<std::pair<StackId, Bytes>, std::vector<std::int64_t>> places_of;
  std::vector<std::int64_t> optimizer;
  auto next_step = snapshot.optimizer_steps.begin();
  for (Moment at = 0; at < std::ssize(device.trace); ++at) {
    const Entry& entry = device.trace[at];
    if (entry.action != Entry::Action::alloc) continue;
    const auto passed =
        std::exchange(next_step, std::find_if(next_step, snapshot.optimizer_steps.end(),
                                              [&](std::int64_t time) { return time > entry.time; }));
    if (passed != next_step && !moments.empty()) optimizer.push_back(std::ssize(moments));
    places_of[{entry.stack, entry.stack == 0 ? entry.size : 0}].push_back(std::ssize(moments));
    moments.push_back(at);
  }
  const auto marked_by = [&](const std::vector<std::int64_t>& places, Steps steps) {
    for (const std::int64_t place : places) steps.starts.push_back(moments[place]);
    return steps;
  };
  if (is_regular(optimizer, std::ssize(moments))) return marked_by(optimizer, {.by_optimizer = true});

  std::erase_if(places_of, [&](const auto& one) { return !is_regular(one.second, std::ssize(moments)); });
  if (places_of.empty()) return {};
  std::unordered_map<std::size_t, int> votes;  // for a number of steps, by the lines outside the model
  for (const auto& [key, places] : places_of)
    votes[places.size()] += is_inside_model(snapshot, key.first) ? 0 : 1;
  const auto& [key, places] = *std::ranges::min_element(places_of, {}, [&](const auto& one) {
    return std::tuple(is_inside_model(snapshot, one.first.first), -votes[one.second.size()],
                      one.second.size(), one.second.front());
  });
  return marked_by(places, {.marker = key.first, .may_be_layers = is_inside_model(snapshot, key.first)});
}

}  // namespace membisect::snapshot
