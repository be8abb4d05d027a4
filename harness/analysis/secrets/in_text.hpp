#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace membisect {

/// What kind of text is searched, which decides how little is enough to take a word for a secret.
enum class TextKind : std::uint8_t {
  any,       // code too: vendors' tokens, private keys, logins and queries of URLs, and NAME="VALUE"
  words,     // a command or a string: also NAME=VALUE and --NAME VALUE
  settings,  // a file: also a line with NAME: VALUE
};

/// The parts of `text` that are secrets.
std::vector<std::string_view> secrets_in(std::string_view text, TextKind kind);

/// The parts that look random, unless the word before them names a digest.
std::vector<std::string_view> random_words_in(std::string_view text);

/// Without the `Bearer ` or the like in front of it.
std::string_view without_scheme(std::string_view value);

}  // namespace membisect
