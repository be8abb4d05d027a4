#include "cli/commands.hpp"
#include "model/errors.hpp"

namespace membisect {

int matrix_command(const Arguments& /*arguments*/) { throw Failure("this build cannot run a matrix"); }

}  // namespace membisect
