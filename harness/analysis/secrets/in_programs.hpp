#pragma once

#include <set>
#include <string>
#include <vector>

namespace membisect {

/// The secrets in a Python program's files and in the command that starts it, each as it is spelt and as it
/// is meant. They are searched together because one may name what another holds, as `add_argument("-t",
/// "--token")` does.
std::set<std::string> secrets_in_program(const std::vector<std::string>& sources,
                                         const std::vector<std::string>& command);

}  // namespace membisect
