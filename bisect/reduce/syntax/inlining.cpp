#include <algorithm>

#include "bisect/reduce/syntax/edits.hpp"

namespace membisect::python {
namespace {

void substitute(Node& code, const Variable& variable, const Node& value) {
  if (!is_read_of(code, variable)) {
    for (Node& part : code.parts) substitute(part, variable, value);
    return;
  }
  code = value;
  walk(code, [](Node& node) { node.id = fresh_id(); });
}

/// The argument for each of a function's parameters, unless stars make that unknown.
std::optional<std::vector<Node>> arguments_for(const Node& parameters, const Node& call) {
  std::vector<Node> arguments;
  for (const Node& parameter : parameters.parts) {
    if (!parameter.text.empty() && !parameter[0].is(Syntax::none)) return std::nullopt;
    arguments.push_back(parameter[2]);
  }
  for (std::size_t at = 1; at < call.parts.size(); ++at) {
    const Node& argument = call[at];
    const auto named =
        std::ranges::find(parameters.parts, argument.text, [](const Node& one) { return one[0].text; });
    const std::size_t index = argument.is(Syntax::keyword) ? named - parameters.parts.begin() : at - 1;
    if (argument.is(Syntax::starred) || index >= arguments.size()) return std::nullopt;
    arguments[index] = argument.is(Syntax::keyword) ? argument[0] : argument;
  }
  return arguments;
}

bool leaves_early(const Node& node) {
  if (node.is(Syntax::command, "return") || (node.is(Syntax::unary) && node.text.starts_with("yield")))
    return true;
  return !node.is_definition() && std::ranges::any_of(node.parts, leaves_early);
}

class Inliner {
 public:
  Inliner(Node& program, Node function, const Usages& usages)
      : program_(program), function_(std::move(function)), usages_(usages) {}

  bool inline_at(int call_id) {
    const std::vector<Node*> path = path_to(program_, call_id);
    const auto arguments = path.empty() ? std::nullopt : arguments_for(function_[2], *path.back());
    if (!arguments) return false;
    Node body = function_[4];
    if (body.parts.empty() || !body.parts.back().is(Syntax::command, "return"))
      body.parts.push_back({Syntax::command, "return"});
    if (body.parts.back().parts.empty()) body.parts.back().parts = {make_constant("None")};
    if (std::any_of(body.parts.begin(), body.parts.end() - 1, leaves_early)) return false;

    std::vector<Node> statements = bind(*arguments, body, names_around(path));
    const int statement = (*std::find_if(path.rbegin(), path.rend(), std::mem_fn(&Node::is_statement)))->id;
    *path.back() = body.parts.back()[0];
    statements.insert(statements.end(), body.parts.begin(), body.parts.end() - 1);
    statements.push_back(*find(program_, statement));
    return splice(program_, statement, std::move(statements));
  }

 private:
  /// Those that the function's variables must not take on at the call.
  [[nodiscard]] std::set<std::string> names_around(const std::vector<Node*>& path) const {
    std::set<std::string> names;
    for (const auto& [variable, usage] : usages_) {
      if (variable.first == global_scope || std::ranges::count(path, variable.first, &Node::id) > 0)
        names.insert(variable.second);
    }
    return names;
  }

  /// Gives the body its arguments, and returns the assignments that it needs for that.
  std::vector<Node> bind(const std::vector<Node>& arguments, Node& body, std::set<std::string> taken) const {
    std::map<std::string, Node> given;
    for (std::size_t at = 0; at < arguments.size(); ++at) {
      if (!arguments[at].is(Syntax::none)) given[function_[2][at][0].text] = arguments[at];
    }
    std::vector<Node> assignments;
    std::map<std::string, std::string> renamed;
    for (const auto& [variable, usage] : usages_) {
      if (variable.first != function_.id) continue;
      const auto argument = given.find(variable.second);
      const bool is_given = argument != given.end();
      if (is_given && usage.bindings == 1 && (argument->second.parts.empty() || body.parts.size() == 1)) {
        substitute(body, variable, argument->second);
      } else if (!is_given || !argument->second.is(Syntax::name, variable.second)) {
        renamed[variable.second] = claim_name(variable.second, taken);
      }
    }
    for (const Node& parameter : function_[2].parts) {
      const std::string& name = parameter[0].text;
      if (given.contains(name) && renamed.contains(name))
        assignments.push_back(make_assignment(make_target(renamed.at(name)), given.at(name)));
    }
    walk(body, [&](Node& node) {
      if (node.is(Syntax::name) && node.scope == function_.id && renamed.contains(node.text))
        node.text = renamed.at(node.text);
    });
    return assignments;
  }

  Node& program_;
  Node function_;
  const Usages& usages_;
};

bool inline_function(Node& program, int id) {
  const Usages usages = resolve(program);
  const Node* function = find(program, id);
  if (function == nullptr || !(*function)[1].parts.empty()) return false;
  const Variable variable = variable_of((*function)[0]);
  std::vector<int> calls;
  walk(program, [&](const Node& node) {
    if (node.is(Syntax::call) && is_read_of(node[0], variable)) calls.push_back(node.id);
  });
  const Usage& usage = usages.at(variable);
  const bool is_recursive = has(*function, [&](const Node& node) { return is_read_of(node, variable); });
  if (calls.empty() || usage.bindings != 1 || usage.reads != std::ssize(calls) || is_recursive) return false;
  Inliner inliner(program, *function, usages);
  splice(program, id, {});
  return std::all_of(calls.rbegin(), calls.rend(), [&](int call) { return inliner.inline_at(call); });
}

/// `target` is a name that is assigned to, alone or in a tuple that is given a tuple.
bool inline_variable(Node& program, int target) {
  const Usages usages = resolve(program);
  const std::vector<Node*> path = path_to(program, target);
  if (path.size() < 3) return false;
  Node& parent = *path[path.size() - 2];
  const bool is_element = parent.is(Syntax::tuple);
  Node& assignment = *path[path.size() - (is_element ? 3 : 2)];
  if (!assignment.is(Syntax::assignment) || assignment.parts.size() != 2) return false;
  if (is_element && (!assignment[1].is(Syntax::tuple) || assignment[1].parts.size() != parent.parts.size()))
    return false;
  const Node value = is_element ? assignment[1][path.back() - parent.parts.data()] : assignment[1];
  const Variable variable = variable_of(*path.back());
  const Usage usage = usages.at(variable);
  Node& block = *path[path.size() - (is_element ? 4 : 3)];
  Node* reader = &program;
  if (usage.bindings > 1) {
    // Only into the next statement, which a chain such as `h = f(h)` goes on with.
    reader = &assignment + 1;
    if (&assignment == &block.parts.back() ||
        !has(*reader, [&](const Node& node) { return is_read_of(node, variable); }))
      return false;
  } else if (usage.reads > 1 && has_call(value)) {
    return false;
  }
  const int removed = is_element ? target : assignment.id;
  substitute(*reader, variable, value);
  if (is_element) splice(program, value.id, {});
  return splice(program, removed, {});
}

}  // namespace

Plan inline_functions(const Node& program, const RuntimeTrace& /*seen*/) {
  Batch edits;
  walk(program, [&](const Node& node) {
    if (!node.is(Syntax::function, "def")) return;
    edits.emplace_back([id = node.id](Node& code) {
      Node edited = code;
      return inline_function(edited, id) && (code = std::move(edited), true);
    });
  });
  return {{edits}};
}

Plan inline_variables(const Node& program, const RuntimeTrace& /*seen*/) {
  Plan plan{{{}}};
  walk(program, [&](const Node& node) {
    if (!node.is(Syntax::assignment)) return;
    walk(node[0], [&](const Node& target) {
      if (!target.is(Syntax::name) || !target.binds) return;
      Edit edit = [id = target.id](Node& code) { return inline_variable(code, id); };
      // Copies are safe enough to try together.
      if (node[1].is(Syntax::name) || node[1].is(Syntax::constant)) {
        plan.batches[0].push_back(std::move(edit));
      } else {
        plan.add(std::move(edit));
      }
    });
  });
  return plan;
}

Plan restore_names(const Node& program, const RuntimeTrace& /*seen*/) {
  std::set<Variable> numbered;
  walk(program, [&](const Node& node) {
    const std::size_t last = node.text.find_last_not_of("0123456789");
    if (node.is(Syntax::name) && node.binds && last > 0 && last + 1 < node.text.size() &&
        node.text[last] == '_')
      numbered.insert(variable_of(node));
  });
  Batch edits;
  for (const Variable& variable : numbered) {
    edits.emplace_back([variable](Node& code) {
      const std::string plain = variable.second.substr(0, variable.second.rfind('_'));
      const Usages usages = resolve(code);
      if (usages.contains({global_scope, plain}) || usages.contains({variable.first, plain})) return false;
      rename(code, variable, plain);
      return true;
    });
  }
  return {{edits}};
}

}  // namespace membisect::python
