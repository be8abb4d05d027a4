#pragma once

#include <string>

#include "model/results.hpp"

namespace membisect {

/// A run's or a bisect's stamped document, for a person to read.
std::string text_of_result(const std::string& document);

/// A listing document as a table.
std::string text_of_listing(const std::string& document);

/// Text from outside with its control characters made visible, so that it cannot steer the terminal.
std::string printable(std::string_view text);

std::string text_of_environment(const std::string& document);
std::string text_of_checks(const std::vector<Check>& checks);

}  // namespace membisect
