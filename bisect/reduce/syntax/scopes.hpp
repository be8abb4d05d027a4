#pragma once

#include <map>
#include <set>

#include "bisect/reduce/syntax/tree.hpp"

namespace membisect::python {

/// A name in a scope. All attributes of one name count as one variable, whatever their object.
using Variable = std::pair<int, std::string>;

constexpr int global_scope = 0;
constexpr int attribute_scope = -1;

inline Variable variable_of(const Node& node) {
  return {node.is(Syntax::attribute) ? attribute_scope : node.scope, node.text};
}

inline bool is_read_of(const Node& node, const Variable& variable) {
  return node.is(Syntax::name) && !node.binds && variable_of(node) == variable;
}

struct Usage {
  int reads = 0;
  int bindings = 0;
  int imports = 0;         // of the bindings
  bool is_member = false;  // it is bound as an attribute, or in a class
};

using Usages = std::map<Variable, Usage>;

/// Gives every name its scope, by Python's rules, and counts what is done with each variable.
Usages resolve(Node& program);

/// The globals that are read and never bound: built-in names, or mistakes.
std::set<std::string> unbound_in(const Usages& usages);

/// `request`, with a number after it if it is taken. It is taken from then on.
std::string claim_name(const std::string& constraints, std::set<std::string>& taken);

void rename(Node& code, const Variable& variable, const std::string& name);

/// Makes a function's assignments to those names go to the globals.
void declare_global(Node& function, const std::set<std::string>& names);

}  // namespace membisect::python
