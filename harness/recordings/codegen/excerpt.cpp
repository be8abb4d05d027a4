#include <algorithm>

#include "harness/injected/recording_format/file.hpp"
#include "harness/recordings/codegen/dtypes.hpp"
#include "harness/recordings/codegen/generated_program.hpp"

namespace membisect::recording {
namespace {

constexpr std::size_t most_entries = 200'000;

bool cuts_history(const std::string& name) {
  return name.starts_with("aten::detach") || name.starts_with("aten::new_") || name.ends_with("_like");
}

/// Follows a stream, to know each living tensor. Which of them require gradients is not recorded, but
/// inferred.
class Follower {
 public:
  void follow(Event& event) {
    std::visit([this](auto& one) { take(one); }, event);
  }

  std::vector<Operator> operators;
  std::map<Id, Likeness> alive;
  std::map<Setting::Kind, Number> settings;

  [[nodiscard]] Modes modes() const {
    const auto value = [this](Setting::Kind kind, Number usual) {
      return settings.contains(kind) ? settings.at(kind) : usual;
    };
    return {value(Setting::Kind::grad, 1) != 0, value(Setting::Kind::cpu_autocast, -1),
            value(Setting::Kind::cuda_autocast, -1)};
  }

 private:
  void make(const Output& output, bool has_history) {
    if (output.id == Id::none) return;
    Likeness& tensor = alive[output.id];
    tensor = {output.id, output.shape,
              tensor.requires_grad || (has_history && dtype_named(output.shape.dtype).is_floating)};
  }

  void take(Call& call) {
    bool has_history = false;
    for_each_id(call.arguments, [&](Id id) { has_history = has_history || alive[id].requires_grad; });
    for (const Output& output : call.outputs)
      make(output, has_history && modes().has_grad && !cuts_history(operators.at(call.callee).name));
  }

  void take(const Action& action) {
    if (action.kind == Action::Kind::drop)
      alive.erase(action.id);
    else if (action.id != Id::none)
      alive[action.id].requires_grad = action.kind == Action::Kind::require_grad;
  }

  void take(const Backward& backward) {
    for (const Output& result : backward.results) make(result, backward.creates_graph);
  }

  void take(const OpaqueGradEdge& link) {
    for (const Id id : link.outputs) alive[id].requires_grad = true;
  }

  void take(const Operator& callee) { operators.push_back(callee); }
  void take(const Input& input) { make(input.tensor, false); }
  void take(const Gradient& gradient) { make(gradient.gradient, false); }
  void take(const Contents& contents) { alive[contents.id].contents = contents; }
  void take(const Setting& setting) { settings[setting.kind] = setting.value; }
  void take(const auto& /*other*/) {}
};

bool is_switch(Setting::Kind kind) {
  return kind >= Setting::Kind::flash_attention && kind <= Setting::Kind::deterministic;
}

}  // namespace

Excerpt::Excerpt(const std::string& path, Number rank, const std::optional<Repeat>& steady)
    : steady_(steady) {
  Follower follower;
  Reader reader(path, rank + 1);
  Number step = -1;
  while (auto event = reader.next()) {
    if (is(*event, Action::Kind::step)) {
      if (++step; steady && step == steady->end) break;
      if (!steady || step != steady->first) continue;
      inherited_ = follower.alive;
      for (const auto& [kind, value] : follower.settings) entries_.push_back({Setting{kind, value}});
    }
    Entry entry{*event, follower.modes()};
    for_each_id(*event, [&](Id id) {
      if (follower.alive.contains(id)) entry.uses.push_back(follower.alive.at(id));
    });
    follower.follow(*event);
    if (!steady || step >= steady->first) entries_.push_back(std::move(entry));
    if (entries_.size() > most_entries) throw Unreadable("has too many operators to be written as a program");
  }
  operators_ = std::move(follower.operators);
  for (const auto& [id, tensor] : follower.alive) left_.insert(id);
}

std::vector<std::size_t> Excerpt::optional_lines() const {
  std::vector<std::size_t> lines;
  for (std::size_t at = 0; at < entries_.size(); ++at) {
    const Event& event = entries_[at].event;
    const auto* call = std::get_if<Call>(&event);
    const auto* setting = std::get_if<Setting>(&event);
    if ((call != nullptr && operators_.at(call->callee).name.starts_with("aten::")) ||
        (setting != nullptr && is_switch(setting->kind)) || std::holds_alternative<Backward>(event) ||
        std::holds_alternative<Input>(event) || is(event, Action::Kind::empty_cache))
      lines.push_back(at);
  }
  return lines;
}

}  // namespace membisect::recording
