#pragma once

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace membisect {

struct MatrixArguments {
  bool accept = false;
};

void add_matrix_options(CLI::App& matrix, MatrixArguments& arguments);

}  // namespace membisect
