#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace membisect::python {

/// What a node is. The comments give its text and its parts; a part that is left out is `none`.
enum class Syntax : std::uint8_t {
  none,
  group,  // any number
  block,  // statements

  function,     // "def": name, decorators, parameters, annotation, block
  class_,       // name, decorators, bases, block
  assignment,   // targets..., value
  augmented,    // "+": target, value
  annotated,    // target, annotation, value
  for_loop,     // "for": target, iterable, block, else
  while_loop,   // test, block, else
  branch,       // test, block, else
  with,         // "with": aliases, block
  attempt,      // block, handlers, else, finally
  match,        // subject, cases
  import,       // "a.b": name, and "as" or ""
  import_from,  // "..a": name, what it is called there
  command,      // "return", "del" and the like, or "" for a bare expression: operands

  handler,     // "except": type, name, block
  match_case,  // pattern, guard, block
  alias,       // context, target
  parameter,   // "*", "**", "/" or "": name, annotation, default
  keyword,     // its name: value
  starred,     // "*" or "**": value
  pair,        // key, value
  clause,      // "for": target, iterable, conditions...
  slice,       // lower, upper, step
  verbatim,    // printed as it is

  name,
  constant,
  attribute,      // its name: object
  call,           // callee, arguments...
  subscript,      // object, index
  binary,         // "+": operands
  comparison,     // operands with their operators between them
  unary,          // "not": operand
  conditional,    // value, test, other value
  lambda,         // parameters, value
  comprehension,  // "[]": element, clauses...
  tuple,
  list,
  set,
  dict,
};

/// Unique, so that an edit can find its node again after other edits.
int fresh_id();

struct Node {
  Syntax kind = Syntax::none;
  std::string text;
  std::vector<Node> parts;
  int id = fresh_id();
  int line = 0;             // of a statement, in its file
  int scope = 0;            // of a name: the id of its function, class or comprehension, or 0
  bool binds = false;       // a name or an attribute that is assigned to
  bool is_site = false;     // part of the line that the finding blames
  bool is_step = false;     // the loop that the finding counts
  bool names_file = false;  // its value was the path of a file
  bool is_setting = false;  // it may be shown if its stand-in does not do
  std::string stand_in;     // of a constant that should not be shown: the literal to put in its place

  Node& operator[](std::size_t index) { return parts.at(index); }
  const Node& operator[](std::size_t index) const { return parts.at(index); }

  [[nodiscard]] bool is(Syntax other) const { return kind == other; }
  [[nodiscard]] bool is(Syntax other, std::string_view word) const { return kind == other && text == word; }
  [[nodiscard]] bool is_secret() const { return !stand_in.empty() && !is_setting; }
  [[nodiscard]] bool is_statement() const { return kind >= Syntax::function && kind <= Syntax::command; }
  [[nodiscard]] bool is_expression() const { return kind >= Syntax::name; }
  [[nodiscard]] bool is_import() const { return kind == Syntax::import || kind == Syntax::import_from; }
  [[nodiscard]] bool is_definition() const { return kind == Syntax::function || kind == Syntax::class_; }
};

Node make_name(std::string text);
Node make_target(std::string text);
Node make_constant(std::string text);
Node make_call(const std::string& function, std::vector<Node> arguments = {});
Node make_assignment(Node target, Node value);
Node make_statement(Node expression);

/// `import module`, or `import module as name`.
Node make_import(const std::string& module, const std::string& name = "");

/// False for a node that has none.
bool put_in_stand_in(Node& constant);

/// The Python literal for that text.
std::string string_literal(std::string_view text);

/// Visits a node, and then all beneath it.
template <typename Tree, typename Visit>
void walk(Tree& node, const Visit& visit) {
  visit(node);
  for (auto& part : node.parts) walk(part, visit);
}

/// As `walk`, but not into blocks: of a compound statement, only its first line.
template <typename Tree, typename Visit>
void walk_line(Tree& node, const Visit& visit) {
  visit(node);
  for (auto& part : node.parts) {
    if (!part.is(Syntax::block)) walk_line(part, visit);
  }
}

using Predicate = std::function<bool(const Node&)>;

int count_in(const Node& node, const Predicate& is_wanted);
bool has(const Node& node, const Predicate& is_wanted);
bool has_call(const Node& node);

/// The nodes from `root` down to the one with that id; none when it is gone.
std::vector<Node*> path_to(Node& root, int id);
Node* find(Node& root, int id);

/// Puts `others` in the place of a node among its parent's parts. False when it is gone.
bool splice(Node& root, int id, std::vector<Node> others);

/// `with` may be one of the node's own parts.
void replace(Node& node, Node with);

/// Where statements can be added to a program: after its imports from __future__.
std::vector<Node>::iterator after_future_imports(Node& program);

/// The payloads of the lines that export_tree.py's `tell` printed.
std::vector<std::string_view> told_in(std::string_view output);

/// Reads the JSON of export_tree.py.
Node tree_from(std::string_view json);

}  // namespace membisect::python
