#include "harness/analysis/secrets/in_programs.hpp"

#include <algorithm>
#include <map>
#include <span>

#include "harness/analysis/secrets/in_text.hpp"
#include "harness/analysis/secrets/python_tokens.hpp"
#include "harness/analysis/secrets/recognition.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

using Tokens = std::span<const PythonToken>;

bool is_sign(const PythonToken& token, std::string_view signs) {
  return token.kind == PythonToken::sign && is_among(token.spelling, signs);
}

/// The index after the token at `at`, or after all that it opens.
std::size_t after_group(Tokens tokens, std::size_t at) {
  int depth = 0;
  do {
    if (tokens[at].kind == PythonToken::sign)
      depth += is_sign(tokens[at], "( [ {") ? 1 : is_sign(tokens[at], ") ] }") ? -1 : 0;
  } while (++at < tokens.size() && depth > 0);
  return at;
}

Tokens inside(Tokens tokens, std::size_t open) {
  return tokens.subspan(open + 1, std::max(after_group(tokens, open), open + 2) - open - 2);
}

/// At the signs that are in no brackets.
std::vector<Tokens> parted(Tokens tokens, std::string_view signs) {
  std::vector<Tokens> parts;
  std::size_t start = 0;
  for (std::size_t at = 0; at < tokens.size(); at = after_group(tokens, at)) {
    if (tokens[at].kind != PythonToken::end_of_statement && !is_sign(tokens[at], signs)) continue;
    parts.push_back(tokens.subspan(start, at - start));
    start = at + 1;
  }
  parts.push_back(tokens.subspan(start));
  return parts;
}

/// The last word of `a.b`, `a["b"]`, `"b"` or `b: str`.
std::string name_in(Tokens target) {
  const std::vector<Tokens> sides = parted(target, ":");
  const bool is_annotated = sides.size() > 1 && !sides[0].empty() &&
                            !is_among(sides[0][0].spelling, "if elif else for while with try class def");
  std::string name;
  for (const PythonToken& token : is_annotated ? sides[0] : sides.back()) {
    if (token.kind == PythonToken::name || token.kind == PythonToken::text) name = token.spelling;
  }
  return name;
}

bool is_one_text(Tokens tokens) { return tokens.size() == 1 && tokens[0].kind == PythonToken::text; }

std::vector<Tokens> items_of(Tokens tokens) {
  const bool is_bracketed =
      !tokens.empty() && is_sign(tokens[0], "( [") && after_group(tokens, 0) == tokens.size();
  return parted(is_bracketed ? inside(tokens, 0) : tokens, ",");
}

std::string as_identifier(std::string_view option) {
  std::string name(option.substr(std::min(option.size(), option.find_first_not_of('-'))));
  std::ranges::replace(name, '-', '_');
  return name;
}

class ProgramSearch {
 public:
  std::set<std::string> run(const std::vector<std::string>& sources,
                            const std::vector<std::string>& command) {
    for (const std::string& source : sources) add_source(source);
    for (std::size_t at = 1; at < command.size(); ++at) {
      if (command[at - 1] == "-c") add_source(command[at]);
    }
    // Each round may learn of names and functions that pass a secret on.
    for (std::size_t known = -1; known != aliases_.size() + parameters_.size();) {
      known = aliases_.size() + parameters_.size();
      positionals_.clear();
      for (const auto& tokens : files_) search_statements(tokens);
    }
    for (const auto& tokens : files_) search_texts(tokens);
    search_command(command);
    return std::move(found_);
  }

 private:
  void add(const std::vector<std::string_view>& parts) {
    for (const std::string_view part : parts) found_.emplace(part);
  }

  void add_source(const std::string& source) {
    std::vector<PythonToken> tokens = python_tokens_of(source);
    std::erase_if(tokens, [&](const PythonToken& token) {
      if (token.kind != PythonToken::comment) return false;
      for (const std::string_view part : secrets_in(token.spelling, TextKind::words)) {
        if (may_be_password(part)) found_.emplace(part);
      }
      add(secrets_in(token.spelling, TextKind::any));
      return true;
    });
    files_.push_back(std::move(tokens));
  }

  /// The secret's name that `name` is or stands for, or nothing.
  [[nodiscard]] std::string meaning_of(const std::string& name) const {
    if (names_secret(name)) return name;
    const auto alias = aliases_.find(as_identifier(name));
    return alias == aliases_.end() ? "" : alias->second;
  }

  bool add_named(const std::string& name, std::string_view value) {
    const std::string_view secret = without_scheme(trimmed(value));
    if (!is_named_secret(meaning_of(name), secret)) return false;
    // Of a private key, the lines around it are no secret.
    if (!secret.starts_with("-----BEGIN")) found_.emplace(secret);
    return true;
  }

  void add_value(const std::string& given_name, Tokens value) {
    const std::string name = meaning_of(given_name);
    if (name.empty()) return;
    // Only the values of `a if test else b`, and of a dict.
    bool is_test = false;
    for (std::size_t at = 0; at < value.size(); at = after_group(value, at)) {
      const PythonToken& token = value[at];
      const bool has_next = at + 1 < value.size();
      if (token.kind == PythonToken::name && is_among(token.spelling, "if for else")) {
        is_test = token.spelling != "else";
      } else if (is_test || (has_next && is_sign(value[at + 1], ": ="))) {
        continue;
      } else if (token.kind == PythonToken::text || token.kind == PythonToken::number) {
        add_literal(name, value, at);
      } else if (is_sign(token, "( [ {")) {
        add_group(name, value, at);
      } else if (token.kind == PythonToken::name && !(has_next && is_sign(value[at + 1], ". ( [")) &&
                 !is_among(token.spelling, "None True False or and not in is await lambda str self")) {
        // After `token = word`, a plain word is still no secret.
        if (surely_names_secret(name)) aliases_.emplace(token.spelling, names_password(name) ? name : "key");
      }
    }
  }

  void add_literal(const std::string& name, Tokens value, std::size_t at) {
    const std::string whole = joined_text(value, at);
    if (value[at].kind == PythonToken::text && whole != value[at].value && add_named(name, whole)) {
      for (std::size_t next = at; next < value.size() && is_in_text(value[next]); ++next) {
        if (add_named("password", value[next].value)) add_named("password", value[next].spelling);
      }
    }
    if (add_named(name, value[at].value)) add_named("password", value[at].spelling);
  }

  /// What a call is given is part of a secret only if the call is known to pass it on.
  void add_group(const std::string& name, Tokens value, std::size_t open) {
    const Tokens content = inside(value, open);
    const PythonToken* before = open > 0 ? &value[open - 1] : nullptr;
    const bool follows_name = before != nullptr && before->kind == PythonToken::name &&
                              !is_among(before->spelling, "or and else return");
    if (!follows_name && (before == nullptr || !is_sign(*before, ") ]"))) {
      const bool is_index =
          before != nullptr && before->kind == PythonToken::text && value[open].spelling == "[";
      if (!is_index) add_value(name, content);
    } else if (before->spelling == "argv" && content.size() == 1 && is_number(content[0].value)) {
      argument_names_[std::strtoul(content[0].value.c_str(), nullptr, 10)] = name;
    } else if (is_among(before->spelling, "get getenv setdefault pop getattr")) {
      add_value(name, content.subspan(parted(content, ",")[0].size()));
    } else if (is_among(before->spelling,
                        "str int bytes bytearray join format dedent fromhex unhexlify b64decode b64encode "
                        "urlsafe_b64decode quote quote_plus unquote field Field")) {
      add_value(name, content);
    }
  }

  static bool is_in_text(const PythonToken& token) {
    return token.kind == PythonToken::text || is_sign(token, "+");
  }

  /// Of the literals from `at` on that stand side by side, or have a + between them.
  static std::string joined_text(Tokens tokens, std::size_t at) {
    std::string whole;
    for (; at < tokens.size() && is_in_text(tokens[at]); ++at) whole += tokens[at].value;
    return whole;
  }

  void search_statements(Tokens tokens) {
    std::string function;
    for (const Tokens statement : parted(tokens, ";")) {
      for (std::size_t at = 0; at + 2 < statement.size(); ++at) {
        if (statement[at].kind != PythonToken::name) continue;
        if (statement[at].spelling == "class") class_ = statement[at + 1].spelling;
        if (statement[at].spelling == "def")
          note_parameters(function = statement[at + 1].spelling, statement, at + 2);
      }
      const auto returns = std::ranges::find(statement, "return", &PythonToken::spelling);
      if (returns != statement.end()) add_value(function, {returns + 1, statement.end()});
      search_assignment(statement);
      search_inside(statement);
    }
  }

  void note_parameters(const std::string& function, Tokens statement, std::size_t open) {
    std::vector<std::string> names;
    for (const Tokens parameter : parted(inside(statement, open), ",")) {
      if (!parameter.empty() && !is_among(parameter[0].spelling, "self cls"))
        names.push_back(parameter[0].spelling);
    }
    parameters_[function == "__init__" ? class_ : function] = names;
  }

  void search_assignment(Tokens tokens) {
    const std::vector<Tokens> sides = parted(tokens, "= += := == !=");
    for (std::size_t side = 0; side + 1 < sides.size(); ++side) {
      const std::vector<Tokens> targets = items_of(sides[side]);
      const Tokens value = parted(sides.back(), ":")[0];
      const std::vector<Tokens> values = items_of(value);
      for (std::size_t at = 0; at < targets.size(); ++at)
        add_value(name_in(targets[at]), targets.size() == values.size() ? values[at] : value);
    }
  }

  void search_inside(Tokens tokens) {
    for (std::size_t at = 0; at < tokens.size(); at = after_group(tokens, at)) {
      if (!is_sign(tokens[at], "( [ {")) continue;
      const std::vector<Tokens> items = parted(inside(tokens, at), ",");
      const bool is_call = at > 0 && tokens[at].spelling == "(" && tokens[at - 1].kind == PythonToken::name;
      const bool is_definition = at > 1 && tokens[at - 2].spelling == "def";
      if (is_call && !is_definition) search_call(tokens[at - 1].spelling, items);
      for (std::size_t index = 0; index < items.size(); ++index) {
        const std::vector<Tokens> entry = parted(items[index], ":");
        if (tokens[at].spelling == "{" && entry.size() == 2) add_value(name_in(entry[0]), entry[1]);
        // As in get("DB_PASSWORD", "x") and ["--token", "x"], but not in a list of names.
        if (index > 0 && is_one_text(items[index - 1]) && parted(items[index], "=").size() == 1) {
          const std::string& name = items[index - 1][0].value;
          const std::string value = joined_text(items[index], 0);
          const bool is_pair = is_call
                                   ? is_among(tokens[at - 1].spelling, "get getenv setdefault putenv setattr")
                                   : name.starts_with('-');
          if (!value.starts_with('-') && !contains(name, " ") &&
              (is_pair || (!is_plain_word(value) && !names_secret(value) && is_one_text(items[index]))))
            add_value(name, items[index]);
        }
        search_assignment(items[index]);
        search_inside(items[index]);
      }
    }
  }

  void search_call(const std::string& callee, const std::vector<Tokens>& arguments) {
    if (is_among(callee, "add_argument add_option option DEFINE_string")) return search_option(arguments);
    const auto known = parameters_.find(callee);
    for (std::size_t at = 0; at < arguments.size() && parted(arguments[at], "=").size() == 1; ++at) {
      if (known != parameters_.end() && at < known->second.size()) {
        add_value(known->second[at], arguments[at]);
      } else if (names_secret(callee) && !names_secret(joined_text(arguments[at], 0))) {
        // get_secret("database") is given no secret, and login("name", "Pa55word") is.
        add_value(callee.starts_with("set") || callee.starts_with("Secret") ? callee : "key", arguments[at]);
      }
    }
  }

  /// All the names of an option say what any of them says.
  void search_option(const std::vector<Tokens>& arguments) {
    std::vector<std::string> names;
    Tokens default_value;
    for (const Tokens argument : arguments) {
      if (is_one_text(argument)) names.push_back(argument[0].value);
      if (argument.size() < 3) continue;
      if (argument[0].spelling == "dest") names.push_back(argument[2].value);
      if (argument[0].spelling == "default") default_value = argument.subspan(2);
    }
    if (!names.empty() && !names[0].starts_with('-')) positionals_.push_back(names[0]);
    for (const std::string& name : names) {
      const std::string meaning = meaning_of(name);
      if (meaning.empty()) continue;
      for (const std::string& other : names) aliases_.emplace(as_identifier(other), meaning);
      add_value(meaning, default_value);
    }
  }

  /// What is a secret by its own form, whatever its name.
  void search_texts(Tokens tokens) {
    std::string before;
    for (std::size_t at = 0; at < tokens.size(); ++at) {
      const PythonToken& token = tokens[at];
      if (token.kind == PythonToken::name) before = token.spelling;
      if (token.kind != PythonToken::text) continue;
      const bool begins_text = at == 0 || tokens[at - 1].kind != PythonToken::text;
      for (const std::string& text : {begins_text ? joined_text(tokens, at) : "", token.value}) {
        add(secrets_in(text, TextKind::words));
        if (!names_digest(before)) add(random_words_in(text));
      }
      before = token.value;
    }
  }

  void search_command(const std::vector<std::string>& command) {
    const auto script =
        std::ranges::find_if(command, [](const std::string& word) { return word.ends_with(".py"); });
    std::size_t positional = 0;
    for (auto word = command.begin(); word != command.end(); ++word) {
      const std::string option =
          word != command.begin() && word[-1].starts_with('-') && !contains(word[-1], "=") ? word[-1] : "";
      const std::size_t sign = end_of_run(*word, 0, "_-.+");
      if (option == "-c" && command[0].ends_with("sh")) search_command(words_of_script(*word));
      if (option != "-c" || !contains(command[0], "python")) add(secrets_in(*word, TextKind::words));
      if (!names_digest(option)) add(random_words_in(*word));
      if (sign < word->size() && (*word)[sign] == '=' && option != "-c")
        add_option(word->substr(0, sign), word->substr(sign + 1));
      if (word->starts_with('-') && !word->starts_with("--") && !contains(*word, "="))
        add_option(word->substr(0, 2), word->substr(std::min<std::size_t>(2, word->size())));
      if (!word->starts_with("--")) add_option(option, *word);
      if (word <= script) continue;
      if (const auto named = argument_names_.find(word - script); named != argument_names_.end())
        add_named(named->second, *word);
      if (option.empty() && !word->starts_with('-') && positional < positionals_.size())
        add_named(positionals_[positional++], *word);
    }
  }

  void add_option(const std::string& option, const std::string& value) {
    add_named(option, value);
    // These letters stand for harmless things too.
    if (is_among(option, "-p -P -t -k") && !value.starts_with('/')) add_named("key", value);
    if (is_among(option, "-u --user") && contains(value, ":"))
      add_named("password", value.substr(value.find(':') + 1));
  }

  /// As a shell parts them.
  static std::vector<std::string> words_of_script(const std::string& script) {
    std::vector<std::string> words{""};
    char quote = 0;
    for (std::size_t at = 0; at < script.size(); ++at) {
      const char byte = script[at];
      if (byte == '\\' && quote != '\'' && at + 1 < script.size()) {
        words.back() += script[++at];
      } else if (quote == 0 ? byte == '\'' || byte == '"' : byte == quote) {
        quote = quote == 0 ? byte : '\0';
      } else if (quote == 0 && contains(" \t\n;&|", std::string(1, byte))) {
        if (!words.back().empty()) words.emplace_back();
      } else {
        words.back() += byte;
      }
    }
    return words;
  }

  std::vector<std::vector<PythonToken>> files_;
  std::map<std::string, std::string> aliases_;  // harmless names, each with the one it stands for
  std::map<std::string, std::vector<std::string>> parameters_;  // of the program's own functions and classes
  std::map<std::size_t, std::string> argument_names_;           // by their index in sys.argv
  std::vector<std::string> positionals_;
  std::string class_;  // the last one that was begun
  std::set<std::string> found_;
};

}  // namespace

std::set<std::string> secrets_in_program(const std::vector<std::string>& sources,
                                         const std::vector<std::string>& command) {
  return ProgramSearch().run(sources, command);
}

}  // namespace membisect
