#include "bisect/reduce/syntax/tidy.hpp"

#include <algorithm>
#include <charconv>

#include "bisect/reduce/syntax/printer.hpp"
#include "model/text.hpp"

namespace membisect::python {
namespace {

constexpr std::size_t longest_line = 100;

bool does_nothing(const Node& statement) {
  if (statement.is(Syntax::command, "pass")) return true;
  if (statement.is(Syntax::command, ""))
    return statement[0].is(Syntax::constant) || statement[0].is(Syntax::name);
  if (statement.is(Syntax::command, "del")) return statement.parts.empty();
  return statement.is(Syntax::assignment) && statement.parts.size() == 2 && statement[0].is(Syntax::name) &&
         statement[1].is(Syntax::name, statement[0].text) && statement[0].scope == statement[1].scope;
}

const Node* block_taken(const Node& statement) {
  if (!statement.is(Syntax::branch) || !statement[0].is(Syntax::constant)) return nullptr;
  const std::string& test = statement[0].text;
  if (test == "True") return &statement[1];
  return test == "False" || test == "None" ? &statement[2] : nullptr;
}

void tidy_block(Node& block) {
  std::vector<Node> kept;
  for (Node& statement : block.parts) {
    const auto is_single = [](const Node& side) {
      return side.is(Syntax::tuple) && side.parts.size() == 1 && side[0].is_expression();
    };
    if (statement.is(Syntax::assignment) && std::ranges::all_of(statement.parts, is_single)) {
      for (Node& side : statement.parts) replace(side, side[0]);
    }
    if (const Node* taken = block_taken(statement)) {
      kept.insert(kept.end(), taken->parts.begin(), taken->parts.end());
    } else if (!does_nothing(statement)) {
      kept.push_back(std::move(statement));
    }
  }
  block.parts = std::move(kept);
}

/// Takes the `global` statements out of one scope's code.
void take_declarations(Node& node, std::set<std::string>& declared) {
  std::erase_if(node.parts, [&](const Node& part) {
    if (!part.is(Syntax::command, "global")) return false;
    for (const Node& name : part.parts) declared.insert(name.text);
    return true;
  });
  for (Node& part : node.parts) {
    if (!part.is_definition()) take_declarations(part, declared);
  }
}

void tidy_beneath(Node& node) {
  for (Node& part : node.parts) tidy_beneath(part);
  if (node.is(Syntax::block)) tidy_block(node);
  if (!node.is(Syntax::function)) return;
  std::set<std::string> declared;
  take_declarations(node.parts.back(), declared);
  std::erase_if(declared, [&](const std::string& name) {
    return !has(node.parts.back(),
                [&](const Node& part) { return part.binds && part.is(Syntax::name, name); });
  });
  declare_global(node, declared);
}

/// Imports go first, once each, unless they come after a change to the environment or the search path.
void gather_imports(Node& program) {
  const auto prepares = [](const Node& statement) {
    return !statement.is_definition() && has(statement, [](const Node& part) {
      return part.is(Syntax::attribute, "environ") ||
             (part.is(Syntax::attribute, "path") && part[0].text == "sys");
    });
  };
  const auto end = std::ranges::find_if(program.parts, prepares);
  const auto others = std::stable_partition(program.parts.begin(), end, std::mem_fn(&Node::is_import));
  std::set<std::string> seen;
  program.parts.erase(std::remove_if(program.parts.begin(), others,
                                     [&](const Node& one) {
                                       return !seen.insert(join({one.text, one[0].text, one[1].text})).second;
                                     }),
                      others);
}

class OrphanSweep {
 public:
  OrphanSweep(const Usages& before, Usages now, Orphans which)
      : before_(before), now_(std::move(now)), which_(which) {}

  bool sweep(Node& node, bool is_in_class) const {
    bool has_dropped = false;
    for (std::size_t at = node.parts.size(); at-- > 0;) {
      Node& part = node[at];
      has_dropped = sweep(part, node.is_statement() ? node.is(Syntax::class_) : is_in_class) || has_dropped;
      if (!part.is_statement() || !is_orphan(part, is_in_class)) continue;
      splice(node, part.id, part.is(Syntax::with) ? part[1].parts : std::vector<Node>{});
      has_dropped = true;
    }
    return has_dropped;
  }

 private:
  static int reads(const Usages& usages, const Node& target, bool is_in_class) {
    const auto of = [&](const Variable& variable) {
      return usages.contains(variable) ? usages.at(variable).reads : 0;
    };
    return of(variable_of(target)) + (is_in_class ? of({attribute_scope, target.text}) : 0);
  }

  [[nodiscard]] bool is_orphan(const Node& statement, bool is_in_class) const {
    std::vector<const Node*> targets;
    if (statement.is_definition() || statement.is_import()) {
      // A library may call these.
      if (is_in_class && (statement[0].text.starts_with("__") || statement[0].text.ends_with("ward")))
        return false;
      targets = {&statement[0]};
    } else if (statement.is(Syntax::assignment) || statement.is(Syntax::annotated) ||
               statement.is(Syntax::with)) {
      if ((which_ == Orphans::harmless && has_call(statement)) || statement[0].is(Syntax::subscript))
        return false;
      if (statement.is(Syntax::annotated) && is_in_class) return false;  // a constructor's parameter
      if (!statement.is(Syntax::with) && has(statement, &Node::is_site)) return false;
      walk(statement[0], [&](const Node& part) {
        if (part.binds) targets.push_back(&part);
      });
    }
    const auto is_read_in = [&](const Usages& usages) {
      return std::ranges::any_of(targets,
                                 [&](const Node* target) { return reads(usages, *target, is_in_class) > 0; });
    };
    return is_read_in(before_) && !is_read_in(now_);
  }

  const Usages& before_;
  Usages now_;
  Orphans which_;
};

int extra_lines(const Node& node) {
  if (node.is(Syntax::function)) return 1 + static_cast<int>(node[2].parts.size());
  if (node.is(Syntax::class_)) return 3;
  if (node.is(Syntax::for_loop)) return node[1].is(Syntax::call) && node[1][0].text == "range" ? 1 : 3;
  if (node.is(Syntax::while_loop)) return 3;
  if (node.is(Syntax::with)) return 1;
  return node.is(Syntax::command, "global") ? -1 : 0;
}

}  // namespace

void tidy(Node& program) {
  resolve(program);
  tidy_beneath(program);
  std::set<std::string> needless;
  take_declarations(program, needless);
  gather_imports(program);
}

void drop_orphans(Node& program, const Usages& before, Orphans which) {
  while (OrphanSweep(before, resolve(program), which).sweep(program, false)) tidy(program);
}

std::int64_t whole_number(const Node& node) {
  std::int64_t number = -1;
  const char* end = node.text.data() + node.text.size();
  const bool is_whole =
      node.is(Syntax::constant) && std::from_chars(node.text.data(), end, number).ptr == end;
  return is_whole ? number : -1;
}

Size size_of(const Node& program, const Usages& usages, std::string_view text) {
  Size size{.letters = text.size()};
  for (const std::string_view line : split(text, '\n'))
    size.lines += static_cast<int>((line.size() + longest_line - 1) / longest_line *
                                   (line.size() > longest_line ? 2 : 1));
  walk(program, [&](const Node& node) {
    size.files += node.names_file ? 1 : 0;
    if (!node.stand_in.empty()) ++(node.is_setting ? size.settings : size.secrets);
    size.lines += extra_lines(node);
    ++size.nodes;
    size.numbers += static_cast<double>(std::max<std::int64_t>(0, whole_number(node)));
  });
  for (const auto& [variable, usage] : usages) {
    if (variable.first != attribute_scope && usage.bindings > usage.imports) size.references += usage.reads;
  }
  return size;
}

}  // namespace membisect::python
