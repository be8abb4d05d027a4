#include "harness/recordings/codegen/generated_program.hpp"

#include <algorithm>
#include <utility>

namespace membisect::recording {

Number GeneratedProgram::calls() const {
  return std::ranges::count_if(body,
                               [](const Line& line) { return std::holds_alternative<Call>(line.what); });
}

/// Goes through the entries once, and mends what the missing ones leave undone.
class Excerpt::Drawing {
 public:
  explicit Drawing(const Excerpt& excerpt) : excerpt_(excerpt), generated_{excerpt.operators_} {}

  void add(const Entry& entry, bool is_chosen) {
    entry_ = &entry;
    is_chosen_ = is_chosen;
    std::visit([this](const auto& event) { take(event); }, entry.event);
  }

  GeneratedProgram finish() {
    drop_waiting();
    if (excerpt_.steady_) carry_over();
    return std::move(generated_);
  }

 private:
  void write(auto what) { generated_.body.push_back({std::move(what), entry_->modes}); }

  [[nodiscard]] Likeness likeness_of(Id id) const {
    const auto found = std::ranges::find(entry_->uses, id, &Likeness::id);
    return found == entry_->uses.end() ? Likeness{id} : *found;
  }

  /// Makes a stand-in, unless the tensor is there and has the values that it needs.
  void need(Id id, bool is_changed = false) {
    Likeness tensor = likeness_of(id);
    const bool lacks_values = tensor.contents && !has_values_.contains(id);
    if (held_.contains(id) && !lacks_values) return;
    tensor.is_copied = is_changed && tensor.requires_grad;
    if (excerpt_.inherited_.contains(id) && !held_.contains(id))
      generated_.setup.push_back(tensor);
    else
      write(tensor);
    held_.insert(id);
    if (tensor.contents) has_values_.insert(id);
    if (tensor.requires_grad) leaves_.insert(id);
  }

  void take(const Call& recorded) {
    Call call = recorded;
    if (!is_chosen_) {
      // The backward pass will have to start from what this took.
      for (const Likeness& used : entry_->uses) {
        if (entry_->modes.has_grad && used.requires_grad && loose_.contains(used.id)) loose_[used.id] = true;
      }
      return;
    }
    const bool is_in_place =
        excerpt_.operators_.at(call.callee).name.ends_with('_') && entry_->modes.has_grad;
    bool is_first = true;
    bool has_history = false;
    for_each_id(call.arguments, [&](Id id) {
      need(id, std::exchange(is_first, false) && is_in_place);
      has_history = has_history || leaves_.contains(id) || loose_.contains(id);
    });
    for (const Output& output : call.outputs) {
      held_.insert(output.id);
      if (has_history && entry_->modes.has_grad) loose_.emplace(output.id, false);
    }
    write(std::move(call));
  }

  void take(const Backward& recorded) {
    Backward backward{{}, {}, {}, recorded.retains_graph, recorded.creates_graph};
    for (const Id root : recorded.roots) {
      if (loose_.contains(root)) loose_[root] = true;
    }
    for (const auto& [id, is_root] : loose_) {
      if (is_root) backward.roots.push_back(id);
    }
    if (is_chosen_ && !backward.roots.empty()) {
      if (!recorded.accumulates &&
          std::ranges::all_of(recorded.inputs, [this](Id id) { return held_.contains(id); })) {
        std::tie(backward.inputs, backward.results, backward.accumulates) =
            std::tuple(recorded.inputs, recorded.results, false);
      }
      for (const Output& result : backward.results) held_.insert(result.id);
      write(backward);
    }
    if (!recorded.retains_graph) loose_.clear();
    for (const Output& result : backward.results) {
      if (backward.creates_graph && is_chosen_) loose_.emplace(result.id, false);
    }
    drop_waiting();
  }

  void take(const Action& action) {
    if (action.kind == Action::Kind::empty_cache && is_chosen_) return write(action);
    if (action.id == Id::none || !held_.contains(action.id)) return;
    if (action.kind == Action::Kind::require_grad) leaves_.insert(action.id);
    if (action.kind != Action::Kind::drop) return write(action);
    held_.erase(action.id);
    if (const auto found = loose_.find(action.id); found != loose_.end() && found->second)
      return waiting_.push_back(action);
    loose_.erase(action.id);
    write(action);
  }

  void take(const SetGradient& assignment) {
    const bool has_both = held_.contains(assignment.of) &&
                          (assignment.gradient == Id::none || held_.contains(assignment.gradient));
    if (has_both && leaves_.contains(assignment.of)) write(assignment);
  }

  void take(const Input& input) {
    if (!is_chosen_) return;
    write(Likeness{input.tensor.id, input.tensor.shape, likeness_of(input.tensor.id).requires_grad});
    held_.insert(input.tensor.id);
  }

  void take(const Setting& setting) {
    if (is_chosen_) write(setting);
  }

  void take(const Contents& contents) { has_values_.erase(contents.id); }

  // A gradient may not be there once lines are missing, so whatever uses it gets a stand-in.
  void take(const auto& /*other*/) {}

  void drop_waiting() {
    for (const Action& drop : std::exchange(waiting_, {})) {
      loose_.erase(drop.id);
      write(drop);
    }
  }

  /// What a step leaves is either a later step's to drop, or kept for ever.
  void carry_over() {
    const Repeat& steady = *excerpt_.steady_;
    const auto is_dropped_later = [&](Id id) {
      auto earlier = static_cast<Number>(id) - steady.shift;
      while (earlier > steady.threshold && excerpt_.left_.contains(static_cast<Id>(earlier)))
        earlier -= steady.shift;
      return earlier > steady.threshold && excerpt_.inherited_.contains(static_cast<Id>(earlier));
    };
    for (const Id id : held_) {
      if (!excerpt_.inherited_.contains(id) && id != Id::none && !is_dropped_later(id))
        generated_.kept.push_back(id);
    }
    for (const Likeness& tensor : generated_.setup) {
      if (static_cast<Number>(tensor.id) <= steady.threshold) continue;
      const auto successor = static_cast<Id>(static_cast<Number>(tensor.id) + steady.shift);
      if (held_.contains(successor))
        generated_.carried.emplace_back(tensor.id, successor);
      else
        std::erase_if(generated_.body, [&](const Line& line) { return drops(line, tensor.id); });
    }
  }

  static bool drops(const Line& line, Id id) {
    const auto* action = std::get_if<Action>(&line.what);
    return action != nullptr && action->kind == Action::Kind::drop && action->id == id;
  }

  const Excerpt& excerpt_;
  GeneratedProgram generated_;
  const Entry* entry_ = nullptr;
  bool is_chosen_ = false;
  std::set<Id> held_;
  std::set<Id> has_values_;
  std::set<Id> leaves_;       // that require gradients
  std::map<Id, bool> loose_;  // results with a history, and whether a missing line took them
  std::vector<Action> waiting_;
};

GeneratedProgram Excerpt::generated(const std::set<std::size_t>& chosen) const {
  Drawing drawing(*this);
  for (std::size_t at = 0; at < entries_.size(); ++at) drawing.add(entries_[at], chosen.contains(at));
  return drawing.finish();
}

}  // namespace membisect::recording
