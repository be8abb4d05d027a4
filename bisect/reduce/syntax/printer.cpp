#include "bisect/reduce/syntax/printer.hpp"

#include <fmt/format.h>

#include <map>
#include <span>

#include "model/text.hpp"

namespace membisect::python {
namespace {

// How tightly an expression binds, as in the language reference.
constexpr int always_bracketed = 0;
constexpr int bare_tuple = 1;
constexpr int any_value = 2;
constexpr int disjunction = 3;
constexpr int negation = 5;
constexpr int bitwise_or = 7;
constexpr int sign = 13;
constexpr int power = 14;
constexpr int primary = 16;

int precedence_of(const Node& node) {
  static const std::map<std::string, int> binary{{":=", always_bracketed},
                                                 {"or", disjunction},
                                                 {"and", 4},
                                                 {"|", bitwise_or},
                                                 {"^", 8},
                                                 {"&", 9},
                                                 {"<<", 10},
                                                 {">>", 10},
                                                 {"+", 11},
                                                 {"-", 11},
                                                 {"*", 12},
                                                 {"@", 12},
                                                 {"/", 12},
                                                 {"//", 12},
                                                 {"%", 12},
                                                 {"**", power}};
  if (node.is(Syntax::binary)) return binary.at(node.text);
  if (node.is(Syntax::unary, "not")) return negation;
  if (node.is(Syntax::unary, "await")) return power + 1;
  if (node.is(Syntax::unary)) return node.text.starts_with("yield") ? always_bracketed : sign;
  if (node.is(Syntax::comparison)) return negation + 1;
  if (node.is(Syntax::conditional) || node.is(Syntax::lambda)) return any_value;
  if (node.is(Syntax::tuple) && !node.parts.empty()) return bare_tuple;
  return primary;
}

std::string unbracketed(const Node& node);

std::string operand(const Node& node, int least = any_value) {
  return precedence_of(node) < least ? "(" + unbracketed(node) + ")" : unbracketed(node);
}

std::string operands(std::span<const Node> nodes, std::string_view separator = ", ", int least = any_value) {
  std::vector<std::string> texts;
  for (const Node& node : nodes) texts.push_back(operand(node, least));
  return join(texts, separator);
}

std::span<const Node> rest_of(const Node& node, std::size_t first = 1) {
  return std::span(node.parts).subspan(first);
}

std::string if_there(std::string_view before, const Node& node) {
  return node.is(Syntax::none) ? "" : std::string(before) + operand(node);
}

std::string object_text(const Node& object) {
  const bool is_number = object.is(Syntax::constant) && std::isdigit(object.text[0]) != 0;
  return operand(object, is_number ? primary + 1 : primary);
}

std::string binary_text(const Node& node) {
  const int own = std::max(any_value, precedence_of(node));
  const bool is_power = node.text == "**";
  const std::string between = " " + node.text + " ";
  return operand(node[0], is_power ? own + 1 : own) + between +
         operands(rest_of(node), between, is_power ? sign : own + 1);
}

std::string piece_text(const Node& node) {
  switch (node.kind) {
    case Syntax::group:
      return operands(node.parts);
    case Syntax::alias:
      return operand(node[0]) + if_there(" as ", node[1]);
    case Syntax::parameter:
      return node.text + node[0].text + if_there(": ", node[1]) + if_there("=", node[2]);
    case Syntax::keyword:
      return node.text + "=" + operand(node[0]);
    case Syntax::starred:
      return node.text + operand(node[0], bitwise_or);
    case Syntax::pair:
      return operand(node[0], disjunction) + ": " + operand(node[1]);
    case Syntax::clause:
      return fmt::format("{} {} in {}", node.text, operand(node[0], bare_tuple),
                         operands(rest_of(node), " if ", disjunction));
    case Syntax::slice:
      return if_there("", node[0]) + ":" + if_there("", node[1]) + if_there(":", node[2]);
    default:
      return node.text;
  }
}

std::string unbracketed(const Node& node) {
  switch (node.kind) {
    case Syntax::attribute:
      return object_text(node[0]) + "." + node.text;
    case Syntax::call:
      if (node.parts.size() == 2 && node[1].is(Syntax::comprehension, "()"))
        return operand(node[0], primary) + operand(node[1]);
      return fmt::format("{}({})", operand(node[0], primary), operands(rest_of(node)));
    case Syntax::subscript: {
      const auto is_starred = [](const Node& part) { return part.is(Syntax::starred); };
      return fmt::format(
          "{}[{}]", operand(node[0], primary),
          operand(node[1], std::ranges::any_of(node[1].parts, is_starred) ? any_value : bare_tuple));
    }
    case Syntax::binary:
      return binary_text(node);
    case Syntax::comparison:
      return operands(node.parts, " ", bitwise_or);
    case Syntax::unary:
      return node.text + (node[0].is(Syntax::none) || node.text.size() == 1 ? "" : " ") +
             operand(node[0], std::max(any_value, precedence_of(node)));
    case Syntax::conditional:
      return fmt::format("{} if {} else {}", operand(node[0], disjunction), operand(node[1], disjunction),
                         operand(node[2]));
    case Syntax::lambda:
      return fmt::format("lambda{}{}: {}", node[0].parts.empty() ? "" : " ", operand(node[0]),
                         operand(node[1]));
    case Syntax::comprehension:
      return node.text[0] + operands(node.parts, " ") + node.text[1];
    case Syntax::tuple:
      return node.parts.empty() ? "()" : operands(node.parts) + (node.parts.size() == 1 ? "," : "");
    case Syntax::list:
      return "[" + operands(node.parts) + "]";
    case Syntax::set:
    case Syntax::dict:
      return "{" + operands(node.parts) + "}";
    default:
      return piece_text(node);
  }
}

std::string imported_name(const Node& statement) {
  const bool is_renamed = !statement[0].is(Syntax::none) && statement[0].text != statement[1].text;
  return statement[1].text + (is_renamed ? " as " + statement[0].text : "");
}

std::string import_text(const Node& node) {
  const std::string bound = node[1].text.empty() ? node.text.substr(0, node.text.find('.')) : node.text;
  return bound == node[0].text ? "import " + node.text : fmt::format("import {} as {}", bound, node[0].text);
}

std::string command_text(const Node& node) {
  if (node.text.empty()) return unbracketed(node[0]);
  if (node.parts.empty()) return node.text;
  return node.text + " " +
         operands(node.parts, node.text == "raise" ? " from " : ", ",
                  node.text == "return" ? bare_tuple : any_value);
}

/// Up to the colon, for a statement that has a block.
std::string first_line(const Node& node) {
  switch (node.kind) {
    case Syntax::function:
      return fmt::format("{} {}({}){}:", node.text, node[0].text, operand(node[2]),
                         if_there(" -> ", node[3]));
    case Syntax::class_:
      return fmt::format("class {}{}:", node[0].text,
                         node[2].parts.empty() ? "" : "(" + operand(node[2]) + ")");
    case Syntax::assignment:
      return operands(node.parts, " = ", bare_tuple);
    case Syntax::augmented:
      return operands(node.parts, " " + node.text + "= ");
    case Syntax::annotated:
      return operand(node[0]) + if_there(": ", node[1]) + if_there(" = ", node[2]);
    case Syntax::for_loop:
      return fmt::format("{} {} in {}:", node.text, operand(node[0], bare_tuple), operand(node[1]));
    case Syntax::attempt:
      return "try:";
    case Syntax::handler:
      return node.text + if_there(" ", node[0]) + if_there(" as ", node[1]) + ":";
    case Syntax::match_case:
      return "case " + operand(node[0]) + if_there(" if ", node[1]) + ":";
    case Syntax::import:
      return import_text(node);
    case Syntax::import_from:
      return fmt::format("from {} import {}", node.text, imported_name(node));
    case Syntax::command:
      return command_text(node);
    default:
      return fmt::format("{} {}:", node.text, operand(node[0]));
  }
}

class Printer {
 public:
  Listing listing;

  void print_statements(const Node& block, int depth) {
    const Node* previous = nullptr;
    for (const Node& statement : block.parts) {
      const bool continues_import = previous != nullptr && statement.is(Syntax::import_from) &&
                                    previous->is(Syntax::import_from, statement.text) &&
                                    statement[1].text != "*" && (*previous)[1].text != "*";
      if (continues_import) {
        listing.text.insert(listing.text.size() - 1, ", " + imported_name(statement));
      } else {
        print_statement(statement, depth);
      }
      previous = &statement;
    }
  }

 private:
  void add_line(int depth, const std::string& text) {
    listing.text += std::string(4 * static_cast<std::size_t>(depth), ' ') + text + "\n";
    ++listing.lines;
  }

  void print_body(const Node& block, int depth) {
    if (block.parts.empty()) add_line(depth + 1, "pass");
    print_statements(block, depth + 1);
  }

  void print_clause(const char* word, const Node& block, int depth) {
    add_line(depth, word);
    print_body(block, depth);
  }

  void print_statement(const Node& node, int depth, const char* prefix = "") {
    if (node.is_definition()) {
      for (const Node& decorator : node[1].parts) add_line(depth, "@" + operand(decorator));
    }
    add_line(depth, prefix + first_line(node));
    if (node.is_step) listing.step_line = listing.lines;
    walk_line(node, [&](const Node& part) {
      if (part.is_site) listing.site_lines.insert(listing.lines);
    });
    if (node.is(Syntax::match)) print_statements(node[1], depth + 1);
    const auto body = std::ranges::find(node.parts, Syntax::block, &Node::kind);
    if (body == node.parts.end()) return;
    print_body(*body, depth);
    if (node.is(Syntax::attempt)) {
      print_statements(node[1], depth);
      if (!node[2].parts.empty()) print_clause("else:", node[2], depth);
      if (!node[3].parts.empty() || node[1].parts.empty()) print_clause("finally:", node[3], depth);
    } else if (const Node& other = node.parts.back(); &other != &*body && !other.parts.empty()) {
      if (node.is(Syntax::branch) && other.parts.size() == 1 && other[0].is(Syntax::branch)) {
        print_statement(other[0], depth, "el");
      } else {
        print_clause("else:", other, depth);
      }
    }
  }
};

}  // namespace

Listing listing_of(const Node& program) {
  Printer printer;
  printer.print_statements(program, 0);
  return std::move(printer.listing);
}

std::string text_of(const Node& expression) { return operand(expression); }

}  // namespace membisect::python
