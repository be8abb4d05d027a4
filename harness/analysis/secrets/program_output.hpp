#pragma once

#include "model/text.hpp"

namespace membisect {

/// What follows it on a line was printed by the program, and is left out of a bundle.
inline constexpr std::string_view output_mark = ", after printing: ";

/// A problem, and the program's last line. Nothing else may follow on that line.
inline std::string with_last_line(const std::string& problem, std::string_view output) {
  const std::string line = last_lines(output, 1);
  return line.empty() ? problem : problem + std::string(output_mark) + line;
}

}  // namespace membisect
