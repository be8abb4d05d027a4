#pragma once

#include <array>
#include <cstdint>

namespace membisect {

/// What a block of memory is for. The series file and the agent give it by number.
enum class BlockRole : std::uint8_t {
  other,
  parameter,
  gradient,
  optimizer,
  activation,  // saved for backward
  temporary,
  kept,  // by a variable
  graph_pool,
};

inline constexpr std::array block_role_names{"other",      "parameter", "gradient", "optimizer",
                                             "activation", "temporary", "kept",     "graph-pool"};

constexpr const char* name_of(BlockRole role) { return block_role_names[static_cast<unsigned>(role)]; }

}  // namespace membisect
