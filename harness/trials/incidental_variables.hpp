#pragma once

#include <string_view>

namespace membisect {

/// Whether a variable is known to belong to the terminal, the login or the CI job, and so steers no workload.
bool is_incidental(std::string_view name);

}  // namespace membisect
