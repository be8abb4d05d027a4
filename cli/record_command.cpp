#include "cli/commands.hpp"
#include "model/errors.hpp"

namespace membisect {

int record_command(const Arguments& /*arguments*/) { throw Failure("this build cannot record"); }

}  // namespace membisect
