#pragma once

#include "harness/execution/runners/backend.hpp"

namespace membisect {

std::vector<std::string> sbatch_arguments(const Job& job, const fs::path& folder);

/// The kinds of GPU node in lines of `partition|gres|features`, those of the default partition first.
std::vector<NodeClass> node_classes_in(std::string_view listing);

}  // namespace membisect
