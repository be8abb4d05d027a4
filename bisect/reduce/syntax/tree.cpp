#include "bisect/reduce/syntax/tree.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "model/errors.hpp"
#include "model/text.hpp"

namespace membisect::python {
namespace {

constexpr std::array<std::string_view, static_cast<std::size_t>(Syntax::dict) + 1> exported_kinds{
    "none",        "group",       "block",         "function",  "class",  "assignment", "augmented",
    "annotated",   "for",         "while",         "if",        "with",   "try",        "match",
    "import",      "import_from", "command",       "handler",   "case",   "alias",      "parameter",
    "keyword",     "starred",     "pair",          "clause",    "slice",  "verbatim",   "name",
    "constant",    "attribute",   "call",          "subscript", "binary", "comparison", "unary",
    "conditional", "lambda",      "comprehension", "tuple",     "list",   "set",        "dict"};

Node node_from(const nlohmann::json& json) {
  std::string kind = json.at(0);
  Node node{.text = json.at(1), .line = json.at(3), .binds = kind == "target" || kind == "member"};
  if (node.binds) kind = kind == "target" ? "name" : "attribute";
  const auto* known = std::ranges::find(exported_kinds, kind);
  if (known == exported_kinds.end()) throw Failure("the syntax tree has an unknown node, " + kind);
  node.kind = static_cast<Syntax>(known - exported_kinds.begin());
  for (const nlohmann::json& part : json.at(2)) node.parts.push_back(node_from(part));
  return node;
}

bool extend_path(std::vector<Node*>& path, Node& node, int id) {
  path.push_back(&node);
  if (node.id == id) return true;
  for (Node& part : node.parts) {
    if (extend_path(path, part, id)) return true;
  }
  path.pop_back();
  return false;
}

}  // namespace

int fresh_id() {
  static int last = 0;
  return ++last;
}

Node make_name(std::string text) { return {Syntax::name, std::move(text)}; }
Node make_target(std::string text) { return {.kind = Syntax::name, .text = std::move(text), .binds = true}; }
Node make_constant(std::string text) { return {Syntax::constant, std::move(text)}; }

Node make_call(const std::string& function, std::vector<Node> arguments) {
  arguments.insert(arguments.begin(), make_name(function));
  return {Syntax::call, "", std::move(arguments)};
}

Node make_assignment(Node target, Node value) {
  return {Syntax::assignment, "", {std::move(target), std::move(value)}};
}

Node make_statement(Node expression) { return {Syntax::command, "", {std::move(expression)}}; }

Node make_import(const std::string& module, const std::string& name) {
  return {Syntax::import,
          module,
          {make_target(name.empty() ? module.substr(0, module.find('.')) : name),
           {Syntax::verbatim, name.empty() ? "" : "as"}}};
}

bool put_in_stand_in(Node& constant) {
  if (constant.stand_in.empty()) return false;
  constant.text = std::exchange(constant.stand_in, "");
  return true;
}

std::string string_literal(std::string_view text) {
  std::string literal = "'";
  for (const char byte : text) {
    if (byte == '\\' || byte == '\'') literal += '\\';
    literal += static_cast<unsigned char>(byte) < ' ' ? fmt::format("\\x{:02x}", byte) : std::string(1, byte);
  }
  return literal + "'";
}

int count_in(const Node& node, const Predicate& is_wanted) {
  int count = 0;
  walk(node, [&](const Node& part) { count += is_wanted(part) ? 1 : 0; });
  return count;
}

bool has(const Node& node, const Predicate& is_wanted) {
  return is_wanted(node) ||
         std::ranges::any_of(node.parts, [&](const Node& part) { return has(part, is_wanted); });
}

bool has_call(const Node& node) {
  return has(node, [](const Node& part) { return part.is(Syntax::call); });
}

std::vector<Node*> path_to(Node& root, int id) {
  std::vector<Node*> path;
  extend_path(path, root, id);
  return path;
}

Node* find(Node& root, int id) {
  const std::vector<Node*> path = path_to(root, id);
  return path.empty() ? nullptr : path.back();
}

bool splice(Node& root, int id, std::vector<Node> others) {
  const std::vector<Node*> path = path_to(root, id);
  if (path.size() < 2) return false;
  std::vector<Node>& siblings = path[path.size() - 2]->parts;
  const auto place = siblings.erase(siblings.begin() + (path.back() - siblings.data()));
  siblings.insert(place, std::make_move_iterator(others.begin()), std::make_move_iterator(others.end()));
  return true;
}

void replace(Node& node, Node with) { node = std::move(with); }

std::vector<Node>::iterator after_future_imports(Node& program) {
  return std::ranges::find_if_not(
      program.parts, [](const Node& first) { return first.is(Syntax::import_from, "__future__"); });
}

std::vector<std::string_view> told_in(std::string_view output) {
  constexpr std::string_view mark = "@membisect ";
  std::vector<std::string_view> payloads;
  for (const std::string_view line : split(output, '\n')) {
    // One that a kill cut short is no JSON.
    if (line.starts_with(mark) && nlohmann::json::accept(line.substr(mark.size())))
      payloads.push_back(line.substr(mark.size()));
  }
  return payloads;
}

Node tree_from(std::string_view json) { return node_from(nlohmann::json::parse(json)); }

}  // namespace membisect::python
