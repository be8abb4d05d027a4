#pragma once

// NOLINTNEXTLINE(readability-identifier-naming)
namespace CLI {
class App;
}

namespace membisect {

/// Ends the help of the program, and of each of its commands, with examples.
void add_examples(CLI::App& app);

}  // namespace membisect
