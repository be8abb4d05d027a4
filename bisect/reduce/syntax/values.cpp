#include <algorithm>

#include "bisect/reduce/syntax/edits.hpp"
#include "bisect/reduce/syntax/printer.hpp"

namespace membisect::python {
namespace {

/// A copy of a recipe for that program, which gets the imports that it lacks.
Node prepared(Node recipe, Node& program) {
  walk(recipe, [](Node& node) { node.id = fresh_id(); });
  for (const Node& needed : {make_import("torch"), make_import("numpy", "np"), make_import("PIL.Image")}) {
    const auto is_same = [&](const Node& other) {
      return other.is(Syntax::import, needed.text) && other[0].text == needed[0].text;
    };
    if (has(recipe, [&](const Node& node) { return node.is(Syntax::name, needed[0].text); }) &&
        std::ranges::none_of(program.parts, is_same))
      program.parts.insert(after_future_imports(program), needed);
  }
  return recipe;
}

Edit substitution_of(const Node& expression, const Value& value) {
  return [id = expression.id, value](Node& program) {
    if (find(program, id) == nullptr) return false;
    Node recipe = prepared(*value.recipe, program);
    Node& found = *find(program, id);
    if (text_of(found) == text_of(recipe)) return false;
    recipe.is_site = !recipe.is(Syntax::constant) && has(found, &Node::is_site);
    recipe.names_file = value.names_file;
    found = std::move(recipe);
    return true;
  };
}

const Value* replaceable(const Node& node, const RuntimeTrace& seen) {
  const Value* value = node.is_expression() && !node.is(Syntax::constant) ? seen.value_of(node) : nullptr;
  return value != nullptr && value->recipe ? value : nullptr;
}

bool is_setting(const Node& node, const Value& value) {
  const Node& recipe = *value.recipe;
  const bool is_scalar = recipe.is(Syntax::constant) || recipe.is(Syntax::attribute) ||
                         (recipe.is(Syntax::unary) && recipe[0].is(Syntax::constant));
  // Any other call may be the work itself.
  static const std::set<std::string> lookups{"int",    "float",        "bool", "str",    "len",
                                             "min",    "max",          "get",  "getenv", "getattr",
                                             "device", "is_available", "join"};
  return is_scalar && !value.varies && !value.names_file && !has(node, [](const Node& part) {
           return part.is(Syntax::call) && !lookups.contains(part[0].text);
         });
}

void add_settings(const Node& node, const RuntimeTrace& seen, Batch& edits) {
  const Value* value = replaceable(node, seen);
  if (value != nullptr && is_setting(node, *value)) return edits.push_back(substitution_of(node, *value));
  for (const Node& part : node.parts) add_settings(part, seen, edits);
}

/// Counts, and makes each item up afresh.
Edit counting_in_place_of(const Node& loop, const Node& item, std::int64_t count) {
  return [id = loop.id, item, count](Node& program) {
    if (find(program, id) == nullptr) return false;
    const Node recipe = prepared(item, program);
    Node& found = *find(program, id);
    Node assignment = make_assignment(found[0], recipe);
    assignment[1].is_site = has(found[1], &Node::is_site);
    found[2].parts.insert(found[2].parts.begin(), std::move(assignment));
    found[0] = make_target("_");
    found[1] = make_call("range", {make_constant(std::to_string(count))});
    return true;
  };
}

/// For each variable, the innermost expressions around its reads that can be made up.
void add_cuts(const Node& node, const Node* around, const RuntimeTrace& seen,
              std::map<Variable, std::vector<const Node*>>& cuts) {
  if (!node.is_expression() && !node.is(Syntax::keyword) && !node.is(Syntax::starred)) around = nullptr;
  if (replaceable(node, seen) != nullptr && (!node.is(Syntax::name) || around == nullptr)) around = &node;
  if (node.is(Syntax::name) && !node.binds) cuts[variable_of(node)].push_back(around);
  for (const Node& part : node.parts) add_cuts(part, around, seen, cuts);
}

Edit all_of(Batch edits) {
  return [edits = std::move(edits)](Node& program) {
    return std::ranges::count_if(edits, [&](const Edit& edit) { return edit(program); }) > 0;
  };
}

/// Rounder and smaller, the smallest first.
std::vector<std::int64_t> smaller_than(std::int64_t number) {
  const bool is_binary = number >= 16 && (number & (number - 1)) == 0;
  std::vector<std::int64_t> smaller{1};
  for (const std::int64_t divisor : {16, 4, 2}) {
    std::int64_t rounded = number / divisor;
    std::int64_t unit = 1;
    while (!is_binary && rounded / unit >= 10) unit *= 10;
    rounded -= rounded % unit;
    if (rounded > smaller.back()) smaller.push_back(rounded);
  }
  return smaller;
}

Edit change_of_number(const Node& constant, std::int64_t to) {
  return edit_of(constant, [from = constant.text, to](Node& found) {
    return found.text == from && (found.text = std::to_string(to), true);
  });
}

}  // namespace

Plan fold_constants(const Node& program, const RuntimeTrace& seen) {
  Batch edits;
  add_settings(program, seen, edits);
  return {{edits}};
}

Plan synthesize_variables(const Node& program, const RuntimeTrace& seen) {
  Plan plan{.orphans = Orphans::all};
  walk(program, [&](const Node& node) {
    const bool gives_value =
        node.is(Syntax::assignment) || (node.is(Syntax::command, "return") && !node.parts.empty());
    if (const Value* value = gives_value ? replaceable(node.parts.back(), seen) : nullptr)
      plan.add(substitution_of(node.parts.back(), *value));
    if (node.is(Syntax::while_loop) && node.is_step && seen.has_run(node[1])) {
      plan.add(edit_of(node, [count = std::to_string(2 * seen.runs.at(node[1].id))](Node& loop) {
        loop.parts = {make_target("_"), make_call("range", {make_constant(count)}), loop[1], loop[2]};
        loop.kind = Syntax::for_loop;
        loop.text = "for";
        return true;
      }));
    }
    const Value* item = node.is(Syntax::for_loop) ? seen.value_of(node) : nullptr;
    if (item == nullptr || !item->recipe || !seen.has_run(node) || !seen.has_run(node[2])) return;
    // The counts were rounded down, and the steps must not become fewer.
    const std::int64_t count =
        seen.runs.at(node[2].id) * (node.is_step ? 2 : 1) / (node.is_step ? 1 : seen.runs.at(node.id));
    plan.add(counting_in_place_of(node, *item->recipe, std::max<std::int64_t>(1, count)));
  });
  // The last use of the data cuts off the most.
  std::ranges::reverse(plan.batches);
  std::map<Variable, std::vector<const Node*>> cuts;
  add_cuts(program, nullptr, seen, cuts);
  for (const auto& [variable, around] : cuts) {
    const auto is_assigned = [&, &own = variable](const Node& node) {
      return (node.is(Syntax::assignment) || node.is(Syntax::alias)) &&
             has(node, [&](const Node& part) { return part.binds && variable_of(part) == own; });
    };
    if (around.size() < 2 || std::ranges::count(around, nullptr) > 0 || !has(program, is_assigned)) continue;
    Batch edits;
    for (const Node* node : around) edits.push_back(substitution_of(*node, *seen.value_of(*node)));
    plan.add(all_of(std::move(edits)));
  }
  return plan;
}

Plan synthesize_operands(const Node& program, const RuntimeTrace& seen) {
  Plan plan{.orphans = Orphans::all};
  walk(program, [&](const Node& node) {
    if (node.is(Syntax::command, "")) return;
    for (const Node& part : node.parts) {
      if (const Value* value = replaceable(part, seen)) plan.add(substitution_of(part, *value));
      if (part.is(Syntax::constant) && part.text.size() > 16 && part.text.ends_with('\''))
        plan.add(edit_of(part, [](Node& found) { return found = make_constant("'x'"), true; }));
    }
  });
  return plan;
}

Plan put_in_stand_ins(const Node& program, const RuntimeTrace& /*seen*/) {
  // Equal values may be compared with each other.
  std::map<std::string, Batch> by_value;
  walk(program, [&](const Node& node) {
    if (!node.stand_in.empty()) by_value[node.text].push_back(edit_of(node, put_in_stand_in));
  });
  Batch edits;
  for (auto& [value, places] : by_value) edits.push_back(all_of(std::move(places)));
  return {{edits}};
}

Plan shrink_numbers(const Node& program, const RuntimeTrace& /*seen*/) {
  std::map<std::int64_t, std::vector<const Node*>, std::greater<>> places;
  walk(program, [&](const Node& node) {
    if (whole_number(node) > 1 && node.stand_in.empty()) places[whole_number(node)].push_back(&node);
  });
  Plan plan;
  for (const auto& [number, constants] : places) {
    // Equal numbers are often one dimension, and can only shrink together.
    for (const std::int64_t smaller : smaller_than(number)) {
      Batch edits;
      for (const Node* constant : constants) edits.push_back(change_of_number(*constant, smaller));
      plan.add(all_of(std::move(edits)));
    }
    for (const Node* constant : constants) plan.add(change_of_number(*constant, 1));
  }
  return plan;
}

}  // namespace membisect::python
