// A class of which one object matters is only a namespace: its attributes can be globals, and its methods
// functions, which can then be inlined.

#include <algorithm>

#include "bisect/reduce/syntax/edits.hpp"

namespace membisect::python {
namespace {

bool is_decorated(const Node& method, std::string_view decorator) {
  return std::ranges::count(method[1].parts, decorator, &Node::text) > 0;
}

/// `super().name`.
bool is_inherited(const Node& node) {
  return node.is(Syntax::attribute) && node[0].is(Syntax::call) && node[0][0].is(Syntax::name, "super");
}

class Dissolver {
 public:
  Dissolver(Node& program, Node dissolved, const RuntimeTrace& seen)
      : program_(program), class_(std::move(dissolved)), seen_(seen) {
    walk(program_, [&](const Node& node) {
      if (node.is(Syntax::name) && node.scope != class_.id) taken_.insert(node.text);
    });
  }

  bool dissolve() {
    std::vector<Node>& members = class_[3].parts;
    if (std::ranges::none_of(members, [](const Node& member) { return member[0].text == "__init__"; }))
      members.push_back({Syntax::function,
                         "def",
                         {make_target("__init__"), {Syntax::group}, {Syntax::group}, {}, {Syntax::block}}});
    for (Node& member : members) adopt(member);
    // What is passed around as the object can still be called.
    for (Node& member : members) {
      for (const char* called : {"__call__", "forward"}) {
        if (member[0].text == names_.at("__init__") && names_.contains(called))
          member[4].parts.push_back({Syntax::command, "return", {make_name(names_.at(called))}});
      }
    }
    splice(program_, class_.id, members);
    rewrite(program_);
    return true;
  }

 private:
  const std::string& name_for(const std::string& member) {
    if (names_.contains(member)) return names_.at(member);
    const std::size_t first = std::min(member.find_first_not_of('_'), member.size() - 1);
    const std::string constraints =
        member.starts_with("__") ? member.substr(first, member.size() - 4) + "_of" : member.substr(first);
    return names_[member] = claim_name(constraints, taken_);
  }

  void adopt(Node& member) {
    if (member.is(Syntax::function)) {
      if (is_decorated(member, "property")) properties_.insert(member[0].text);
      if (!is_decorated(member, "staticmethod") && !member[2].parts.empty()) {
        selves_.insert(variable_of(member[2][0][0]));
        member[2].parts.erase(member[2].parts.begin());
      }
      std::erase_if(member[1].parts, [](const Node& one) {
        return one.text == "property" || one.text == "staticmethod" || one.text == "classmethod";
      });
    }
    walk(member, [&](Node& node) {
      if (node.is(Syntax::name) && node.scope == class_.id) node.text = name_for(node.text);
      if (node.is(Syntax::attribute) && node.binds && is_object(node[0])) name_for(node.text);
      std::erase_if(node.parts, [](const Node& part) {
        return part.is(Syntax::command, "") && part[0].is(Syntax::call) && is_inherited(part[0][0]);
      });
    });
    if (member.is(Syntax::function) && !names_.contains("__init__") && member[0].text == "__init__")
      member[0].text = name_for("__init__");
  }

  [[nodiscard]] bool is_object(const Node& node) const {
    if (node.is(Syntax::name) &&
        (selves_.contains(variable_of(node)) || is_read_of(node, variable_of(class_[0]))))
      return true;
    const Value* value = seen_.value_of(node);
    return value != nullptr && value->is_own_type && value->type == class_[0].text;
  }

  /// The special method that a use of the object comes to, with its arguments.
  [[nodiscard]] std::optional<Node> special_call(const Node& node) const {
    if (node.is(Syntax::subscript) && is_object(node[0]) && names_.contains("__getitem__"))
      return make_call(names_.at("__getitem__"), {node[1]});
    if (!node.is(Syntax::call) || node.parts.size() != 2 || !node[0].is(Syntax::name) || !is_object(node[1]))
      return std::nullopt;
    const auto method = names_.find("__" + node[0].text + "__");
    return method == names_.end() ? std::nullopt : std::optional(make_call(method->second));
  }

  void rewrite(Node& node) {
    if (const auto call = special_call(node)) node = *call;
    if (node.is(Syntax::attribute) && is_object(node[0]) && names_.contains(node.text)) {
      const std::string& name = names_.at(node.text);
      if (node[0].is(Syntax::call)) earlier_.push_back(make_statement(node[0]));
      if (node.binds) assigned_.insert(name);
      node = node.binds                        ? make_target(name)
             : properties_.contains(node.text) ? make_call(name)
                                               : make_name(name);
    } else if (is_read_of(node, variable_of(class_[0]))) {
      node.text = names_.at("__init__");
    } else if (node.is(Syntax::name) && selves_.contains(variable_of(node))) {
      node = names_.contains("forward") ? make_name(names_.at("forward")) : make_constant("None");
    } else if (node.is(Syntax::block)) {
      rewrite_statements(node);
    } else if (node.is(Syntax::function)) {
      auto outer = std::exchange(assigned_, {});
      for (Node& part : node.parts) rewrite(part);
      declare_global(node, std::exchange(assigned_, std::move(outer)));
    } else {
      for (Node& part : node.parts) rewrite(part);
    }
  }

  void rewrite_statements(Node& block) {
    auto outer = std::exchange(earlier_, {});
    for (Node& statement : std::exchange(block.parts, {})) {
      rewrite(statement);
      for (Node& made : std::exchange(earlier_, {})) rewrite(block.parts.emplace_back(std::move(made)));
      block.parts.push_back(std::move(statement));
    }
    earlier_ = std::move(outer);
  }

  Node& program_;
  Node class_;
  const RuntimeTrace& seen_;
  std::set<std::string> taken_;
  std::map<std::string, std::string> names_;  // the globals, by member
  std::set<std::string> properties_;
  std::set<Variable> selves_;
  std::set<std::string> assigned_;  // in the function that is being rewritten
  std::vector<Node> earlier_;       // calls that made the object, as in `Trainer().fit()`
};

/// Gives a class the members and the bases of its base, when that is the program's own.
bool absorb_base(Node& program, int id) {
  Node* derived = find(program, id);
  if (derived == nullptr || (*derived)[2].parts.size() != 1) return false;
  const auto base = std::ranges::find_if(program.parts, [&](const Node& other) {
    return other.is(Syntax::class_) && other.id != id && (*derived)[2][0].is(Syntax::name, other[0].text);
  });
  if (base == program.parts.end()) return false;
  Node inherited = *base;
  walk(inherited, [](Node& node) { node.id = fresh_id(); });
  std::vector<Node>& members = (*derived)[3].parts;
  for (Node& member : inherited[3].parts) {
    if (member.parts.empty()) continue;
    const std::string name = member[0].text;
    const auto is_same = [&](const Node& own) { return !own.parts.empty() && own[0].text == name; };
    if (std::ranges::any_of(members, is_same)) member[0].text = "base_" + name;
    walk(*derived, [&](Node& node) {
      if (is_inherited(node) && node.text == name)
        node = {Syntax::attribute, member[0].text, {make_name("self")}};
    });
  }
  members.insert(members.begin(), inherited[3].parts.begin(), inherited[3].parts.end());
  (*derived)[2] = inherited[2];
  return true;
}

}  // namespace

Plan dissolve_classes(const Node& program, const RuntimeTrace& seen) {
  Plan plan;
  walk(program, [&](const Node& node) {
    if (!node.is(Syntax::class_)) return;
    plan.add([id = node.id, &seen](Node& code) {
      resolve(code);
      const Node* found = find(code, id);
      const auto is_member = [](const Node& one) {
        return one.is(Syntax::function) || one.is(Syntax::assignment);
      };
      return found != nullptr && std::ranges::all_of((*found)[3].parts, is_member) &&
             Dissolver(code, *found, seen).dissolve();
    });
    plan.add([id = node.id](Node& code) { return absorb_base(code, id); });
  });
  // What uses a class comes after it, and is best dissolved first.
  std::ranges::reverse(plan.batches);
  return plan;
}

}  // namespace membisect::python
