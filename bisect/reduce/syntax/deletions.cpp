#include <algorithm>

#include "bisect/reduce/syntax/edits.hpp"

namespace membisect::python {
namespace {

/// Puts the statements of some of its blocks in a compound statement's place.
Edit unwrapping_of(const Node& statement, std::vector<std::size_t> blocks) {
  return [id = statement.id, blocks = std::move(blocks)](Node& program) {
    const Node* found = find(program, id);
    if (found == nullptr || found->is_step) return false;
    std::vector<Node> statements;
    for (const std::size_t block : blocks)
      std::ranges::copy((*found)[block].parts, std::back_inserter(statements));
    return splice(program, id, std::move(statements));
  };
}

void add_unused(const Node& block, const RuntimeTrace& seen, bool is_in_class, Batch& edits);

void add_unused_beneath(const Node& node, const RuntimeTrace& seen, Batch& edits) {
  for (const Node& part : node.parts) {
    if (part.is(Syntax::block)) {
      add_unused(part, seen, node.is(Syntax::class_), edits);
    } else {
      add_unused_beneath(part, seen, edits);
    }
  }
}

void add_unused(const Node& block, const RuntimeTrace& seen, bool is_in_class, Batch& edits) {
  const auto has_run = [&](const Node& part) { return part.is(Syntax::block) && seen.has_run(part); };
  for (const Node& statement : block.parts) {
    if (is_compiled(statement) || statement.is(Syntax::import_from, "__future__")) continue;
    if (!seen.has_run(statement) ||
        (is_in_class && statement.is(Syntax::function) && !has_run(statement[4]))) {
      edits.push_back(removal_of(statement));
      continue;
    }
    add_unused_beneath(statement, seen, edits);
    if (statement.is(Syntax::branch) && has_run(statement[1]) != has_run(statement[2]))
      edits.push_back(unwrapping_of(statement, {has_run(statement[1]) ? 1U : 2U}));
    if (statement.is(Syntax::attempt) && !has(statement[1], has_run))
      edits.push_back(unwrapping_of(statement, {0, 2, 3}));
  }
}

bool hands_back(const Node& statement) {
  const auto yields = [](const Node& part) {
    return part.is(Syntax::unary) && part.text.starts_with("yield");
  };
  return statement.is(Syntax::command, "return") || (statement.is(Syntax::command) && has(statement, yields));
}

/// It goes when what needs it does, and seldom before.
bool is_helper(const Node& statement) {
  return statement.is_definition() || statement.is_import() || statement.is(Syntax::annotated);
}

/// What a statement changes without binding it, as in `rows.append(x)`, `rows[0] = x` or `f(out=rows)`.
const Node* changed_by(const Node& statement) {
  static const std::set<std::string> changing{"append",
                                              "extend",
                                              "add",
                                              "insert",
                                              "update",
                                              "setdefault",
                                              "pop",
                                              "clear",
                                              "__init__",
                                              "add_argument",
                                              "save_for_backward",
                                              "backward"};
  if (statement.is(Syntax::assignment) && statement[0].is(Syntax::subscript)) return &statement[0][0];
  if (statement.is(Syntax::assignment) && statement[1].is(Syntax::call) && statement[1][0].text == "next")
    return &statement[1].parts.back();
  if (!statement.is(Syntax::command, "") || !statement[0].is(Syntax::call)) return nullptr;
  const Node& call = statement[0];
  if (call.parts.back().is(Syntax::keyword, "out")) return &call.parts.back()[0];
  const bool is_changing =
      call[0].is(Syntax::attribute) && (changing.contains(call[0].text) || call[0].text.ends_with('_'));
  return is_changing ? &call[0][0] : nullptr;
}

/// The statements that the finding's site and loop lead to by the names in them.
class Slice {
 public:
  explicit Slice(const Node& program) {
    std::size_t known = 0;
    do {
      known = size();
      grow(program, "");
    } while (size() > known);
  }

  [[nodiscard]] bool contains(const Node& statement) const { return statements_.contains(statement.id); }

 private:
  [[nodiscard]] std::size_t size() const { return statements_.size() + read_.size() + leading_.size(); }

  /// `owner` is the name of the function or class that it lies in.
  bool grow(const Node& node, const std::string& owner) {
    bool has_needed = false;
    for (const Node& part : node.parts)
      has_needed = grow(part, node.is_definition() ? node[0].text : owner) || has_needed;
    if (!node.is_statement()) return has_needed;
    const Node* changed = changed_by(node);
    bool leads = false;
    bool is_needed =
        has_needed || (changed != nullptr && (changed->is(Syntax::call) || read_.contains(changed->text))) ||
        node.is(Syntax::command, "break") ||
        (hands_back(node) && (read_.contains(owner) || owner.ends_with("ward") || owner.starts_with("__")));
    walk_line(node, [&](const Node& part) {
      const bool is_word = part.is(Syntax::name) || part.is(Syntax::attribute);
      leads =
          leads || part.is_site || part.is_step || (is_word && !part.binds && leading_.contains(part.text));
      is_needed = is_needed || (part.binds && read_.contains(part.text) &&
                                (!node.is(Syntax::function) || &part == &node[0]));
    });
    if (!leads && !is_needed) return false;
    statements_.insert(node.id);
    if (leads) leading_.insert(owner);
    walk_line(node, [&](const Node& part) {
      if (part.is(Syntax::name) || part.is(Syntax::attribute)) {
        if (!part.binds) read_.insert(part.text);
        if (part.binds && leads && !node.is_definition()) leading_.insert(part.text);
      }
    });
    return true;
  }

  std::set<int> statements_;
  std::set<std::string> read_;     // names that those statements need
  std::set<std::string> leading_;  // functions that lead to the site, and variables that have what it made
};

/// Later statements first, so that a variable's readers are gone before its assignment is tried.
void list_backwards(const Node& node, std::vector<const Node*>& statements) {
  if (node.is_statement()) statements.push_back(&node);
  for (std::size_t at = node.parts.size(); at-- > 0;) list_backwards(node[at], statements);
}

/// A loop's body for one item.
Edit single_pass_of(const Node& loop, std::optional<Node> item) {
  return [id = loop.id, item = std::move(item)](Node& program) {
    const Node* found = find(program, id);
    if (found == nullptr || found->is_step) return false;
    std::vector<Node> statements = (*found)[2].parts;
    const auto leaves = [](const Node& part) {
      return part.is(Syntax::command, "break") || part.is(Syntax::command, "continue");
    };
    std::erase_if(statements, [&](const Node& statement) {
      return (statement.is(Syntax::branch) || statement.is(Syntax::command)) && has(statement, leaves);
    });
    const Node first = item.value_or(make_call("next", {make_call("iter", {(*found)[1]})}));
    statements.insert(statements.begin(), make_assignment((*found)[0], first));
    return splice(program, id, std::move(statements));
  };
}

}  // namespace

Edit edit_of(const Node& node, std::function<bool(Node&)> change) {
  return [id = node.id, kind = node.kind, change = std::move(change)](Node& program) {
    Node* found = find(program, id);
    return found != nullptr && found->is(kind) && change(*found);
  };
}

Edit removal_of(const Node& node) {
  return [id = node.id](Node& program) { return splice(program, id, {}); };
}

Plan drop_what_never_ran(const Node& program, const RuntimeTrace& seen) {
  Batch unused;
  add_unused(program, seen, false, unused);
  Node resolved = program;
  const Usages usages = resolve(resolved);
  for (const Node& statement : resolved.parts) {
    if (statement.is_definition() && usages.at(variable_of(statement[0])).reads == 0)
      unused.push_back(removal_of(statement));
  }
  return {{unused}};
}

Plan drop_annotations(const Node& program, const RuntimeTrace& /*seen*/) {
  Batch edits;
  const auto clearing = [](std::size_t index) {
    return [index](Node& node) { return node[index] = {}, true; };
  };
  walk(program, [&](const Node& node) {
    if (node.is(Syntax::function) && !node[3].is(Syntax::none)) edits.push_back(edit_of(node, clearing(3)));
    if (node.is(Syntax::parameter) && !node[1].is(Syntax::none)) edits.push_back(edit_of(node, clearing(1)));
    // In a class, the annotation may be what makes it a field.
    if (!node.is(Syntax::function) && &node != &program) return;
    for (const Node& statement : (&node == &program ? node : node[4]).parts) {
      if (!statement.is(Syntax::annotated) || statement[2].is(Syntax::none)) continue;
      edits.push_back(edit_of(statement, [](Node& found) {
        found.kind = Syntax::assignment;
        found.parts.erase(found.parts.begin() + 1);
        return true;
      }));
    }
  });
  return {{edits}};
}

Plan drop_bystanders(const Node& program, const RuntimeTrace& /*seen*/) {
  std::vector<const Node*> statements;
  list_backwards(program, statements);
  const Slice slice(program);
  Batch edits;
  for (const Node* statement : statements) {
    if (!slice.contains(*statement) && !is_helper(*statement)) edits.push_back(removal_of(*statement));
  }
  return {{edits}};
}

Plan drop_statements(const Node& program, const RuntimeTrace& /*seen*/) {
  std::vector<const Node*> statements;
  list_backwards(program, statements);
  Plan plan;
  for (const Node* statement : statements) plan.add(removal_of(*statement));
  return plan;
}

Plan drop_statements_and_helpers(const Node& program, const RuntimeTrace& /*seen*/) {
  std::vector<const Node*> statements;
  list_backwards(program, statements);
  Plan plan{.orphans = Orphans::all};
  for (const Node* statement : statements) {
    if (!is_helper(*statement) && !hands_back(*statement)) plan.add(removal_of(*statement));
  }
  return plan;
}

Plan unwrap_blocks(const Node& program, const RuntimeTrace& seen) {
  Plan plan;
  walk(program, [&](const Node& node) {
    if (node.is(Syntax::with) || node.is(Syntax::while_loop) || node.is(Syntax::branch))
      plan.add(unwrapping_of(node, {1}));
    if (node.is(Syntax::branch)) plan.add(unwrapping_of(node, {2}));
    if (node.is(Syntax::attempt)) plan.add(unwrapping_of(node, {0, 2, 3}));
    if (node.is(Syntax::handler) || node.is(Syntax::match_case)) plan.add(removal_of(node));
    if (!node.is(Syntax::for_loop)) return;
    plan.add(unwrapping_of(node, {2}));
    const Value* item = seen.value_of(node);
    if (item != nullptr && item->recipe && item->recipe->is(Syntax::constant))
      plan.add(single_pass_of(node, item->recipe));
    plan.add(single_pass_of(node, std::nullopt));
  });
  return plan;
}

}  // namespace membisect::python
