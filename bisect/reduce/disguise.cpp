#include "bisect/reduce/disguise.hpp"

#include <fmt/format.h>

#include <bit>

#include "harness/analysis/secrets/python_tokens.hpp"
#include "harness/analysis/secrets/recognition.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

using python::Node;
using python::Syntax;

bool is_numeral(const Node& node) { return node.is(Syntax::constant) && is_digit(node.text[0]); }

/// Of the same type as `constant`.
std::string literal_like(const Node& constant, const std::string& value) {
  if (!constant.text.starts_with('b')) return python::string_literal(value);
  std::string literal = "b";
  for (const char byte : python::string_literal(value))
    literal += (byte & 0x80) != 0 ? fmt::format("\\x{:02x}", static_cast<unsigned char>(byte))
                                  : std::string(1, byte);
  return literal;
}

/// The digits after the first `kept` significant ones become zeros.
std::string rounded_down(std::string numeral, int kept) {
  bool has_begun = false;
  for (std::size_t at = 0; at < numeral.size() && numeral[at] != 'e'; ++at) {
    has_begun = has_begun || (is_digit(numeral[at]) && numeral[at] != '0');
    if (has_begun && is_digit(numeral[at]) && kept-- <= 0) numeral[at] = '0';
  }
  return is_number(numeral) ? numeral : fmt::format("{:#}", std::strtod(numeral.c_str(), nullptr));
}

/// Such as 48, 768, 50000 and 0.95: it says nothing of anybody.
bool is_round(const std::string& numeral) {
  if (!is_number(numeral))
    return std::strtod(rounded_down(numeral, 2).c_str(), nullptr) == std::strtod(numeral.c_str(), nullptr);
  const std::uint64_t number = std::strtoull(numeral.c_str(), nullptr, 10);
  return number < 100 || rounded_down(numeral, 1) == numeral || (number >> std::countr_zero(number)) < 16;
}

/// What observe.py writes as a call or a product is made up, and has only shapes and types in it.
bool is_made_up(const Node& recipe) {
  return recipe.is(Syntax::binary) || recipe.is(Syntax::clause) ||
         (recipe.is(Syntax::call) && !recipe[0].text.starts_with("byte"));
}

void add_sizes(const Node& recipe, bool is_inside, std::set<std::string>& sizes) {
  if (is_inside && is_numeral(recipe)) sizes.insert(recipe.text);
  for (const Node& part : recipe.parts) add_sizes(part, is_inside || is_made_up(recipe), sizes);
}

}  // namespace

Disguise::Disguise(const Secrets& secrets, const std::vector<std::string>& shown) : secrets_(secrets) {
  for (const std::string& text : shown) shown_ += '\0' + secrets.disguised(text);
}

void Disguise::mark_source(Node& code) {
  walk(code, [&](Node& node) {
    if (node.is(Syntax::verbatim)) node.text = secrets_.disguised(node.text);
    if (!node.is(Syntax::constant)) return void(words_.insert(node.text));
    const auto text = value_of_literal(node.text);
    if (!text && !is_numeral(node)) return;
    const std::string value = text.value_or(node.text);
    std::string disguised = secrets_.disguised(value);
    node.is_setting = text && disguised == value && may_be_password(value);
    if (node.is_setting) disguised = secrets_.stand_in_for(value);
    if (disguised != value) node.stand_in = text ? literal_like(node, disguised) : disguised;
    if (text) shown_ += '\0' + disguised;
    words_.insert(disguised);
  });
}

bool Disguise::is_shown(const std::string& text) const {
  return words_.contains(text) || contains(shown_, text);
}

bool Disguise::mark_value(Node& node, const python::RuntimeTrace& seen,
                          const std::set<std::string>& sizes) const {
  if (is_made_up(node)) return false;
  bool has_marked = false;
  for (Node& part : node.parts) has_marked = mark_value(part, seen, sizes) || has_marked;
  const auto text = node.is(Syntax::constant) ? value_of_literal(node.text) : std::nullopt;
  if (!text && !is_numeral(node)) return has_marked;
  const std::string value = text.value_or(node.text);
  const bool is_secret = secrets_.removed_from(value) != value;
  if (text) {
    if (is_shown(value)) return false;
    node.stand_in = literal_like(node, secrets_.stand_in_for(value));
    node.is_setting = !is_secret && seen.library_words.contains(value);
  } else {
    // The digits of a number may be among those of another by chance.
    const bool is_in_text = value.size() > 4 && is_shown(value);
    if (!is_secret && (is_round(value) || words_.contains(value) || is_in_text)) return false;
    node.stand_in = is_secret ? secrets_.stand_in_for(value) : rounded_down(value, 1);
    node.is_setting = !is_secret && (sizes.contains(value) || (is_number(value) && value.size() < 4));
  }
  if (node.stand_in == node.text) node.stand_in.clear();
  return !node.stand_in.empty();
}

bool Disguise::mark_values(python::RuntimeTrace& seen) const {
  std::set<std::string> sizes;
  for (const auto& [id, value] : seen.values) {
    if (value.recipe) add_sizes(*value.recipe, false, sizes);
  }
  bool has_marked = false;
  for (auto& [id, value] : seen.values) {
    if (value.recipe && value.type != "device")
      has_marked = mark_value(*value.recipe, seen, sizes) || has_marked;
  }
  return has_marked;
}

StringMap Disguise::read_from_variables(Node& code) const {
  StringMap names;  // by value
  EnvVars variables;
  const auto rewrite = [&](const auto& self, Node& node) -> void {
    for (Node& part : node.parts) self(self, part);
    if (node.is(Syntax::verbatim)) node.text = secrets_.disguised(node.text);
    if (!node.is_secret()) return;
    const auto text = value_of_literal(node.text);
    const std::string value = text.value_or(node.text);
    const std::string name =
        names.try_emplace(value, fmt::format("REPRO_SECRET_{}", names.size() + 1)).first->second;
    variables[name] = value;
    const Node environment{
        Syntax::attribute, node.text.starts_with('b') ? "environb" : "environ", {python::make_name("os")}};
    const Node read{Syntax::subscript, "", {environment, python::make_constant(literal_like(node, name))}};
    node = text ? read : python::make_call(is_number(value) ? "int" : "float", {read});
  };
  rewrite(rewrite, code);
  return variables;
}

python::RuntimeTrace with_stand_ins(python::RuntimeTrace seen) {
  for (auto& [id, value] : seen.values) {
    if (value.recipe) walk(*value.recipe, python::put_in_stand_in);
  }
  return seen;
}

std::set<std::string> variables_read_by(const Node& code) {
  std::set<std::string> names;
  std::set<std::string> assigned;
  walk(code, [&](const Node& node) {
    if (node.is(Syntax::assignment) && node[0].is(Syntax::subscript))
      assigned.merge(variables_read_by(node[0]));
    if ((!node.is(Syntax::subscript) && !node.is(Syntax::call)) || node.parts.size() < 2) return;
    const Node& source = node[0].is(Syntax::attribute, "get") ? node[0][0] : node[0];
    const auto name = node[1].is(Syntax::constant) ? value_of_literal(node[1].text) : std::nullopt;
    if (name && is_among(source.text, "environ environb getenv")) names.insert(*name);
  });
  std::erase_if(names, [&](const std::string& name) { return assigned.contains(name); });
  return names;
}

}  // namespace membisect
