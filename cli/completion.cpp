#include "cli/completion.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "harness/environments/spec/config_file.hpp"
#include "model/errors.hpp"
#include "model/finding.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

constexpr const char* bash_script = R"sh(_membisect() {
  local line
  COMPREPLY=()
  while IFS= read -r line; do
    if [[ $line == :files ]]; then
      compopt -o filenames 2>/dev/null
      mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "${COMP_WORDS[COMP_CWORD]}")
    else
      COMPREPLY+=("$line")
    fi
  done < <(membisect __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -F _membisect membisect
)sh";

constexpr const char* zsh_script = R"sh(#compdef membisect
_membisect() {
  local line
  for line in ${(f)"$(membisect __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"}; do
    if [[ $line == :files ]]; then _files; else compadd -- "$line"; fi
  done
}
if [[ $funcstack[1] == _membisect ]]; then _membisect "$@"; else compdef _membisect membisect; fi
)sh";

constexpr const char* fish_script = R"sh(function __membisect_complete
    set -l words (commandline -opc)
    set -e words[1]
    set -l current (commandline -ct)
    for line in (membisect __complete $words "$current" 2>/dev/null)
        if test "$line" = :files
            __fish_complete_path "$current"
        else
            printf '%s\n' $line
        end
    end
end
complete -c membisect -f -a '(__membisect_complete)'
)sh";

struct Candidates {
  std::vector<std::string> words;
  bool has_files = false;
};

Config config_among(const std::vector<std::string>& words) {
  const auto option = std::ranges::find(words, "--config");
  try {
    return words.end() - option > 1 ? read_config(option[1]) : find_config(std::filesystem::current_path());
  } catch (const UsageError&) {
    return {};  // the command itself will say what is wrong with it
  }
}

Candidates values_for(const std::string& name, const std::vector<std::string>& words) {
  Candidates values;
  if (name == "--good" || name == "--bad" || name == "ENV") {
    values = {{"current"}, true};
    for (const auto& [known, spec] : config_among(words).environments) values.words.push_back(known);
  } else if (name == "--workload") {
    values.has_files = true;
    for (const auto& [known, workload] : config_among(words).workloads) values.words.push_back(known);
  } else if (name == "--runner") {
    values.words = {"local"};
    for (const Runner& runner : config_among(words).runners) values.words.push_back(runner.name);
  } else if (name == "--metric") {
    for (const Metric metric : all_metrics) values.words.emplace_back(name_of(metric));
  } else if (name == "SHELL") {
    values.words = {"bash", "zsh", "fish"};
  } else {
    values.has_files =
        contains(" FILE --against --config --merge --out --output --state --step ", " " + name + " ");
  }
  return values;
}

const CLI::App* subcommand_named(const CLI::App& app, const std::string& name) {
  const auto found = app.get_subcommands([&](const CLI::App* one) { return one->get_name() == name; });
  return found.empty() ? nullptr : found[0];
}

Candidates candidates_after(const CLI::App& top, const std::vector<std::string>& words, bool wants_option) {
  if (std::ranges::count(words, "--") > 0) return {.has_files = true};
  const CLI::App* app = &top;
  const CLI::Option* awaited = nullptr;
  bool has_positional = false;
  for (const std::string& word : words) {
    if (std::exchange(awaited, nullptr) != nullptr) continue;
    if (const CLI::App* below = subcommand_named(*app, word)) {
      app = below;
    } else if (word.starts_with('-')) {
      if (app == &top) app = subcommand_named(top, "bisect");
      const CLI::Option* option = app->get_option_no_throw(word);
      if (option != nullptr && option->get_items_expected_max() > 0) awaited = option;
    } else {
      has_positional = true;
    }
  }
  if (awaited != nullptr) return values_for(awaited->get_name(), words);
  Candidates found;
  if (!wants_option) {
    for (const CLI::App* below : app->get_subcommands({})) found.words.push_back(below->get_name());
    for (const CLI::Option* option : app->get_options()) {
      if (option->get_positional() && !has_positional) return values_for(option->get_name(), words);
    }
    if (!found.words.empty()) return found;
  }
  if (app == &top) found.words = {"--version"};
  for (const CLI::Option* option : (app == &top ? subcommand_named(top, "bisect") : app)->get_options()) {
    if (option->nonpositional()) found.words.push_back(option->get_name());
  }
  return found;
}

}  // namespace

std::string completion_script(const std::string& shell) {
  const StringMap scripts{{"bash", bash_script}, {"zsh", zsh_script}, {"fish", fish_script}};
  if (!scripts.contains(shell))
    throw UsageError("there is no completion for '" + shell + "'; " +
                     suggest(shell, {"bash", "zsh", "fish"}));
  return scripts.at(shell);
}

std::string completions_of(const CLI::App& app, std::vector<std::string> words) {
  const std::string typed = words.empty() ? "" : words.back();
  if (!words.empty()) words.pop_back();
  const Candidates candidates = candidates_after(app, words, typed.starts_with('-'));
  std::string lines;
  for (const std::string& word : candidates.words) {
    if (word.starts_with(typed)) lines += word + "\n";
  }
  return lines + (candidates.has_files ? ":files\n" : "");
}

}  // namespace membisect
