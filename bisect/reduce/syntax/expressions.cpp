#include <algorithm>

#include "bisect/reduce/syntax/edits.hpp"

namespace membisect::python {
namespace {

/// Drops a parameter that is never read, with what the calls of a function of that name pass for it.
bool drop_parameter(Node& program, int id) {
  const Usages usages = resolve(program);
  const std::vector<Node*> path = path_to(program, id);
  if (path.size() < 4 || !path[path.size() - 3]->is(Syntax::function)) return false;
  const std::string name = (*path.back())[0].text;
  if (!name.empty() && usages.at(variable_of((*path.back())[0])).reads > 0) return false;
  const Node* owner =
      path.size() > 4 && path[path.size() - 5]->is(Syntax::class_) ? path[path.size() - 5] : nullptr;
  const std::string function = (*path[path.size() - 3])[0].text;
  const std::string callee = function == "__init__" && owner != nullptr ? (*owner)[0].text : function;
  // Among a call's parts, the callee stands where a method has `self`.
  const std::size_t place = path.back() - path[path.size() - 2]->parts.data() + (owner == nullptr ? 1 : 0);
  if (place == 0) return false;
  splice(program, id, {});
  walk(program, [&](Node& node) {
    if (!node.is(Syntax::call) || node[0].text != callee) return;
    const auto is_named = [&](const Node& argument) { return argument.is(Syntax::keyword, name); };
    if (std::erase_if(node.parts, is_named) == 0 && place < node.parts.size() && node[place].is_expression())
      node.parts.erase(node.parts.begin() + static_cast<std::ptrdiff_t>(place));
  });
  return true;
}

/// The index of the first part that the node can do without, in any number.
std::size_t first_optional_part(const Node& node) {
  if (node.is(Syntax::call)) return 1;
  if (node.is(Syntax::clause)) return 2;
  const bool is_display = node.is(Syntax::tuple) || node.is(Syntax::list) || node.is(Syntax::dict);
  return is_display || node.is(Syntax::command, "del") ? 0 : node.parts.size();
}

Edit hoisting_of(const Node& inner, const Node& outer) {
  return edit_of(outer, [id = inner.id](Node& found) {
    const Node* part = find(found, id);
    if (part == nullptr) return false;
    replace(found, *part);
    return true;
  });
}

/// The values that an expression is made of, apart from the function that it calls.
std::vector<const Node*> operands_of(const Node& node) {
  std::vector<const Node*> operands;
  for (const Node& part : node.parts) {
    const bool is_callee = node.is(Syntax::call) && &part == node.parts.data();
    if (part.is_expression() && !is_callee && !part.binds) {
      operands.push_back(&part);
    } else if (!part.is(Syntax::name)) {
      std::ranges::copy(operands_of(part), std::back_inserter(operands));
    }
  }
  return operands;
}

void add_hoistings(const Node& node, const RuntimeTrace& seen, Plan& plan) {
  const Value* whole = seen.value_of(node);
  if (whole == nullptr || node.is(Syntax::lambda)) return;
  const auto is_scalar = [](const Value& value) {
    return value.recipe && value.recipe->is(Syntax::constant);
  };
  const std::vector<const Node*> direct = operands_of(node);
  std::vector<const Node*> inner;
  walk(node, [&](const Node& part) {
    const Value* value = seen.value_of(part);
    if (&part == &node || value == nullptr || value->type == "module") return;
    const bool is_direct = std::ranges::count(direct, &part) > 0;
    if (value->type == whole->type || (is_direct && (!is_scalar(*value) || is_scalar(*whole))))
      inner.push_back(&part);
  });
  std::ranges::stable_sort(inner, {}, [](const Node* part) { return count_in(*part, &Node::is_expression); });
  for (const Node* part : inner) plan.add(hoisting_of(*part, node));
}

}  // namespace

Plan drop_arguments(const Node& program, const RuntimeTrace& /*seen*/) {
  Plan plan;
  walk(program, [&](const Node& node) {
    if (node.is(Syntax::parameter)) plan.add([id = node.id](Node& code) { return drop_parameter(code, id); });
    if (node.is_definition()) {
      for (const Node& decorator : node[1].parts) plan.add(removal_of(decorator));
    }
    if (node.is(Syntax::class_)) {
      for (const Node& base : node[2].parts) plan.add(removal_of(base));
    }
    if (node.is(Syntax::with) && node[0].parts.size() > 1) plan.add(removal_of(node[0].parts.back()));
    Batch optional;
    for (std::size_t at = node.parts.size(); at-- > first_optional_part(node);) {
      if (!node[at].binds) optional.push_back(removal_of(node[at]));
    }
    if (node.is(Syntax::call) && optional.size() == 1 && !node[1].is(Syntax::keyword) &&
        node[0].text == "range")
      return;
    plan.batches.push_back(std::move(optional));
  });
  return plan;
}

Plan hoist_operands(const Node& program, const RuntimeTrace& seen) {
  Plan plan;
  walk(program, [&](const Node& node) {
    if (node.is_expression()) add_hoistings(node, seen, plan);
    const bool has_value = node.is(Syntax::assignment) || node.is(Syntax::augmented) ||
                           (node.is(Syntax::command, "return") && !node.parts.empty());
    if (has_value && has_call(node.parts.back()))
      plan.add(edit_of(node,
                       [](Node& found) { return replace(found, make_statement(found.parts.back())), true; }));
    // `for i, x in enumerate(xs)`
    if (node.is(Syntax::for_loop) && node[0].is(Syntax::tuple) && node[0].parts.size() == 2 &&
        node[1].is(Syntax::call) && node[1].parts.size() > 1 && node[1][0].text == "enumerate") {
      plan.add([target = hoisting_of(node[0][1], node[0]), items = hoisting_of(node[1][1], node[1])](
                   Node& code) { return target(code) && items(code); });
    }
    if (node.is(Syntax::for_loop) && node[0].is(Syntax::tuple))
      plan.add(edit_of(node[0], [](Node& found) { return found = make_target("_"), true; }));
  });
  return plan;
}

}  // namespace membisect::python
