#pragma once

#include <string>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming)
namespace CLI {
class App;
}

namespace membisect {

/// The hidden command with which those scripts ask for candidates.
constexpr const char* complete_word = "__complete";

/// The script for bash, zsh or fish.
std::string completion_script(const std::string& shell);

/// What the last of `words` may become, one a line. A last line of `:files` has the shell offer files too.
std::string completions_of(const CLI::App& app, std::vector<std::string> words);

}  // namespace membisect
