#pragma once

#include "harness/recordings/codegen/generated_program.hpp"

namespace membisect::recording {

enum class Language : std::uint8_t { python, cpp };

/// Statements, one a line and indented from the margin.
struct GeneratedText {
  std::vector<std::string> setup;
  std::vector<std::string> body;
};

/// In C++ it relies on the helpers of repro.cpp. Unless it `is_repeated`, the last drops are left out. Throws
/// Unreadable for a name that is no identifier.
GeneratedText text_of(const GeneratedProgram& generated, Language language, bool is_repeated);

}  // namespace membisect::recording
