#pragma once

#include <functional>
#include <span>

#include "model/series.hpp"

namespace membisect {

/// Reads the lines that only a diagnostic run writes, and passes over others. `fields` are unescaped and
/// begin with the kind. `n` are the numbers after it. `shortened` makes a path what a user would call it.
void read_diagnosis_line(std::optional<Diagnosis>& known, std::span<const std::string> fields,
                         std::span<const std::int64_t> n,
                         const std::function<std::string(const std::string&)>& shortened);

}  // namespace membisect
