#include "cli/matrix_arguments.hpp"

#include <CLI/CLI.hpp>

namespace membisect {

void add_matrix_options(CLI::App& matrix, MatrixArguments& arguments) {
  matrix.add_flag("--accept", arguments.accept, "Make each cell's latest result its baseline");
}

}  // namespace membisect
