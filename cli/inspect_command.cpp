#include "cli/commands.hpp"
#include "model/errors.hpp"

namespace membisect {

int inspect_command(const Arguments& /*arguments*/) { throw Failure("this build cannot inspect"); }

}  // namespace membisect
