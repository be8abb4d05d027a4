#include "bisect/reduce/syntax/scopes.hpp"

namespace membisect::python {
namespace {

bool opens_scope(const Node& node) {
  return node.is_definition() || node.is(Syntax::lambda) || node.is(Syntax::comprehension);
}

/// Shows each part of a scope's node to `outer` if the code around it evaluates that part, else to `inner`.
void divide(Node& node, const auto& outer, const auto& inner) {
  for (Node& part : node.parts) {
    const bool are_parameters =
        (node.is(Syntax::function) && &part == &node[2]) || (node.is(Syntax::lambda) && &part == &node[0]);
    if (are_parameters) {
      for (Node& parameter : part.parts) inner(parameter[0]), outer(parameter[1]), outer(parameter[2]);
    } else if (node.is(Syntax::comprehension) && &part == &node[1]) {
      for (Node& piece : part.parts) &piece == &part[1] ? outer(piece) : inner(piece);
    } else if (node.is_definition() && !part.is(Syntax::block)) {
      outer(part);
    } else {
      inner(part);
    }
  }
}

class NameBinder {
 public:
  Usages usages;

  void visit(Node& node) {
    if (opens_scope(node)) return visit_scope(node);
    if (node.is(Syntax::name)) node.scope = scope_of(node.text);
    if (node.is(Syntax::name) || node.is(Syntax::attribute)) {
      Usage& usage = usages[variable_of(node)];
      if (!is_declaring_) ++(node.binds ? usage.bindings : usage.reads);
      const bool is_in_class = !scopes_.empty() && scopes_.back().is_class;
      usage.is_member = usage.is_member || (node.binds && (node.is(Syntax::attribute) || is_in_class));
    }
    is_declaring_ =
        is_declaring_ || node.is(Syntax::command, "global") || node.is(Syntax::command, "nonlocal");
    for (Node& part : node.parts) visit(part);
    if (node.is(Syntax::command)) is_declaring_ = false;
    if (node.is_import()) ++usages[variable_of(node[0])].imports;
    if (node.is(Syntax::augmented) && !node[0].is(Syntax::subscript)) ++usages[variable_of(node[0])].reads;
  }

 private:
  struct Scope {
    int id = 0;
    bool is_class = false;
    std::set<std::string> bound;
    std::map<std::string, std::string> declared;  // "global" or "nonlocal", by name
  };

  static void collect(Node& node, Scope& scope) {
    if (node.is(Syntax::name) && node.binds) scope.bound.insert(node.text);
    if (node.is(Syntax::command, "global") || node.is(Syntax::command, "nonlocal")) {
      for (const Node& name : node.parts) scope.declared[name.text] = node.text;
    }
    const auto go_on = [&](Node& part) { collect(part, scope); };
    if (opens_scope(node)) return divide(node, go_on, [](Node&) {});
    for (Node& part : node.parts) go_on(part);
  }

  void visit_scope(Node& node) {
    Scope scope{node.id, node.is(Syntax::class_)};
    divide(
        node, [&](Node& part) { visit(part); }, [&](Node& part) { collect(part, scope); });
    scopes_.push_back(std::move(scope));
    divide(
        node, [](Node&) {}, [&](Node& part) { visit(part); });
    scopes_.pop_back();
  }

  [[nodiscard]] int scope_of(const std::string& name) const {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (scope->is_class && scope != scopes_.rbegin()) continue;
      const auto declared = scope->declared.find(name);
      if (declared == scope->declared.end() && scope->bound.contains(name)) return scope->id;
      if (declared != scope->declared.end() && declared->second == "global") break;
    }
    return global_scope;
  }

  std::vector<Scope> scopes_;
  bool is_declaring_ = false;
};

}  // namespace

Usages resolve(Node& program) {
  NameBinder resolver;
  resolver.visit(program);
  return std::move(resolver.usages);
}

std::set<std::string> unbound_in(const Usages& usages) {
  std::set<std::string> names;
  for (const auto& [variable, usage] : usages) {
    if (variable.first == global_scope && usage.reads > 0 && usage.bindings == 0)
      names.insert(variable.second);
  }
  return names;
}

std::string claim_name(const std::string& constraints, std::set<std::string>& taken) {
  std::string name = constraints;
  for (int number = 2; !taken.insert(name).second; ++number)
    name = constraints + "_" + std::to_string(number);
  return name;
}

void rename(Node& code, const Variable& variable, const std::string& name) {
  walk(code, [&](Node& node) {
    if (node.is(Syntax::name) && variable_of(node) == variable) node.text = name;
  });
}

void declare_global(Node& function, const std::set<std::string>& names) {
  if (names.empty()) return;
  Node declaration{Syntax::command, "global"};
  for (const std::string& name : names) declaration.parts.push_back(make_name(name));
  std::vector<Node>& body = function.parts.back().parts;
  body.insert(body.begin(), std::move(declaration));
}

}  // namespace membisect::python
