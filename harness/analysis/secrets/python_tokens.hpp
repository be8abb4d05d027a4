#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace membisect {

struct PythonToken {
  enum Kind : std::uint8_t { name, text, number, sign, end_of_statement, comment };

  Kind kind = sign;
  std::string spelling;  // of a text, what is between its quotes
  std::string value;     // of a text, without escapes; of a number, in decimal
};

/// It takes any text, and needs no interpreter, which a bundle without a reproducer never starts. An f-string
/// gives its pieces, with the tokens of each field between them.
std::vector<PythonToken> python_tokens_of(std::string_view source);

/// The value of a string or bytes literal. Nothing for another constant.
std::optional<std::string> value_of_literal(std::string_view literal);

}  // namespace membisect
