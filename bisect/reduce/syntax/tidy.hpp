#pragma once

#include <compare>

#include "bisect/reduce/syntax/scopes.hpp"

namespace membisect::python {

/// Clears up what edits leave behind, such as `if True:` or `x = x`. It changes nothing that the program
/// does.
void tidy(Node& program);

/// Which of the bindings that an edit has left unread go with it.
enum class Orphans : std::uint8_t {
  harmless,  // definitions, imports, and values that call nothing
  all,
};

void drop_orphans(Node& program, const Usages& before, Orphans which);

/// What reducing lowers, in the order of importance.
struct Size {
  int files = 0;       // expressions that name a file, which a maintainer will not have
  int secrets = 0;     // constants that would have to be read from variables
  int lines = 0;       // a long line, a definition and a loop count for more than one
  int references = 0;  // to the program's own variables
  int nodes = 0;
  double numbers = 0;
  std::size_t letters = 0;
  int settings = 0;  // constants that came from outside the source

  auto operator<=>(const Size&) const = default;
};

Size size_of(const Node& program, const Usages& usages, std::string_view text);

/// The value of a constant that is a whole number, or else -1.
std::int64_t whole_number(const Node& node);

}  // namespace membisect::python
